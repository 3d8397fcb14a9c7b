"""Ordinary spacing for tokenised Python."""

import pytest

from lpn_tfds.django_code.spacing import normalize_spacing


@pytest.mark.parametrize(
    ("tokenized", "expected"),
    [
        ("   a . b ( c , d = 1 )", "a.b(c, d=1)"),
        ("x = y [ 1 : ] + z [ : : - 1 ] - 1", "x = y[1:] + z[::-1] - 1"),
        ("def f ( a , b = ( ) , * args , ** kw ) :", "def f(a, b=(), *args, **kw):"),
        ("return - a * b ** - 2 , ~ c", "return -a * b ** -2, ~c"),
        ("else :", "else:"),
        ("@ foo . bar ( )", "@foo.bar()"),
        ("if not ( a ) and b in [ 1 , ] :", "if not (a) and b in [1,]:"),
        ("d = { 'a' : x [ 0 ] , 1 : { } }", "d = {'a': x[0], 1: {}}"),
        ("f = t [ lambda x = 1 , * y : - x ]", "f = t[lambda x=1, *y: -x]"),
        ("from . import a", "from . import a"),
        ("from . . b import *", "from ..b import *"),
        ("1 . real + 1. - None . x", "1 .real + 1. - None.x"),
        (r"""' ( a , \' ' . join ( r" . " , '' )""", r"""' ( a , \' '.join(r" . ", '')"""),
        ('s = """ a " ( b """ % ( c )', 's = """ a " ( b """ % (c)'),
        ("a ) ]", "a)]"),
        ("", ""),
    ],
)
def test_normalize_spacing(tokenized, expected):
    assert normalize_spacing(tokenized) == expected
