"""The lexer, escaping and the approximate grammars, against real parsers."""

import pytest
import tensorflow as tf
from literal_parsers import LITERAL_TEMPLATES, create_random_values, parse_literal

from lpn_tf.core.syntax import check_syntax
from lpn_tf.preprocessing.escaping import Protection, escape_values
from lpn_tf.preprocessing.grammar import GRAMMARS, matches_grammar
from lpn_tf.preprocessing.lexer import get_lexer


@pytest.mark.parametrize(
    ("syntax", "code", "expected"),
    [
        ("python", "f(a[1], {2: ')'})  # don't (", True),
        ("python", '"""it\'s (\n"""', True),
        ("python", 'f"{a[0]} }}" + "" + r"\\""', True),
        ("python", "f(a[1)]", False),
        ("python", "f('a)", False),
        ("python", "'a\nb'", False),
        ("java", 'g("\\")"); // (\n/* [ */ a / b', True),
        ("java", "class A {", False),
        ("sql", "SELECT ('it''s (') -- )", True),
        ("shell", 'case $x in a) echo \\\' "$(ls)";; esac', True),
        ("yaml", "a: it's (\nb: 'c''d'", True),
        ("yaml", 'a: "b', False),
        ("no-literals", "'(", True),
    ],
)
def test_nesting_is_recognized(syntax, code, expected):
    assert get_lexer(syntax).is_well_nested([code]).tolist() == [expected]


def escape_after(prefix, values, syntax, protection=Protection.QUOTABLE):
    lexer = get_lexer(syntax)
    mode_indices = [lexer.get_mode_indices(prefix.encode())[-1]] * len(values)
    arguments = (values, [int(protection)] * len(values), mode_indices)
    spellings, is_safe = escape_values(*map(tf.constant, arguments), lexer)
    return [
        s.decode() if safe else None for s, safe in zip(spellings.numpy(), is_safe, strict=True)
    ]


@pytest.mark.parametrize(("language", "template", "min_accepted"), LITERAL_TEMPLATES)
def test_escaped_values_evaluate_to_themselves(language, template, min_accepted):
    prefix, suffix = template.split("VALUE")
    values = create_random_values(1000, seed=0)
    pairs = zip(values, escape_after(prefix, values, language), strict=True)
    accepted = {value: prefix + text + suffix for value, text in pairs if text is not None}
    assert len(accepted) >= min_accepted * len(set(values))
    assert parse_literal(language, list(accepted.values())) == list(accepted)


@pytest.mark.parametrize(
    ("syntax", "prefix", "value", "expected"),
    [
        ("python", "x = ", "f()", None),
        ("python", "# ", "a\nb", None),
        ("python", "# ", "a'b", "a'b"),
        ("python", 'f"{', "a)", None),
        ("python", '"\\', '"', '"'),
        ("python", '"\\', 'a"', None),
        ("java", "// ", "\\u000a", None),
        ("java", "/* ", "*/", None),
        ("shell", 'echo "$(ls ', "a;b", None),
        ("unknown-escapes", '"', 'a"', None),
        ("unknown-escapes", '"', "a'(", "a'("),
    ],
)
def test_unsafe_values_are_rejected_outside_literals(syntax, prefix, value, expected):
    assert escape_after(prefix, [value], syntax) == [expected]


@pytest.mark.parametrize(
    ("language", "codes"),
    [
        (
            "python",
            [
                *("else:", "x = [a for a, b in c if a]", "f(*a, b=1, **c)", "f(b=1, a)", "1 = x"),
                *("def f(a, b=1, *, c):", "def f(a=1, b):", "if a b:", "x[1:, ::2] += -1.5e3", ""),
                *(
                    "with a as b, c as (d, e):\n    pass",
                    "if a:\nb",
                    "a\n  b",
                    "f(a,\n  b)",
                    "a,,b",
                ),
                *("from . import (a as b, c)", "{**a, 'b': lambda c=1: c}", "{a: b, c}", "x = 'a"),
            ],
        ),
        (
            "java",
            [
                *("class A<T> extends B { int[] x = {1, 2}; }", "f(a -> { return; }, B::c);"),
                *("if (a) { } else if (b) c(); else { }", "if (a) { } else { } else { }", "f(1W);"),
                *("for (int i = 0; i < n; i++) { }", "int a.b(c);", "x = (T) y ? 1 : 2;", "f(a"),
                *("try { } catch (A | B e) { } finally { }", "f(028);", "switch (a) { case 1: }"),
            ],
        ),
        ("json", ['{"a": [1, -2.5e3, {"b": null}]}', "[1,]", '{"a" 1}', "[1 2]", '"\\""', "tru"]),
    ],
)
def test_each_grammar_agrees_with_the_parser_and_accepts_prefixes(language, codes):
    expected = {code: check_syntax(code, language) for code in codes}
    assert set(expected.values()) == {True, False}
    is_accepted = matches_grammar(tf.constant(codes), language).numpy().tolist()
    assert dict(zip(codes, is_accepted, strict=True)) == expected
    prefixes = [code[:end] for code in codes if expected[code] for end in range(len(code) + 1)]
    is_viable = matches_grammar(tf.constant(prefixes), language, is_prefix=True).numpy()
    assert [prefix for prefix, viable in zip(prefixes, is_viable, strict=True) if not viable] == []


@pytest.mark.parametrize(
    ("language", "prefix"),
    [("python", "g(f(b=1, a), "), ("python", "if a\n    b"), ("java", "class A { int a.b(c); f")],
)
def test_a_prefix_with_an_error_is_not_viable(language, prefix):
    assert not matches_grammar(tf.constant(prefix), language, is_prefix=True)


def test_every_pattern_is_small_enough_for_a_dfa():
    for create_grammar in GRAMMARS.values():
        grammar = create_grammar()
        patterns = [pattern for pattern, _ in grammar.reductions] + list(filter(None, grammar[2:]))
        assert max(map(len, patterns)) < 20_000
