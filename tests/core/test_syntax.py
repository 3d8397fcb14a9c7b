import warnings

import pytest

from lpn_tf.core.syntax import check_syntax, dump_python_ast, guess_language


@pytest.mark.parametrize(
    "code",
    [
        "else :",
        "  elif a . b :",
        "try:",
        "try: f()",
        "except KeyError as e :",
        "finally :",
        "@ property",
        "@cache\ndef f():",
        "def f():  # why",
        "   class A ( B ) :",
        "    a = 1\n    return a",
        "elsewhere = 1",
    ],
)
def test_python_fragments_parse(code):
    assert check_syntax(code, "python") is True


@pytest.mark.parametrize("code", ["f(", "else", "a b", "@", "class A:\n    def f():"])
def test_broken_python_does_not_parse(code):
    assert check_syntax(code, "python") is False


@pytest.mark.parametrize("language", ["python", "java", "json", "sql", "shell", "yaml"])
@pytest.mark.parametrize("code", ["", " \n", "a = 1;\0", "\ud800", "[(" * 2_000], ids=range(5))
def test_blank_and_malformed_code_does_not_parse(code, language):
    assert check_syntax(code, language) is False


def test_deep_trees_do_not_raise():
    negations, attributes = "-" * 20_000 + "1", "a" + ".a" * 20_000
    assert check_syntax(negations, "python") is False
    assert check_syntax(attributes, "python") is True
    assert dump_python_ast(attributes) is None
    assert check_syntax(negations, "java") is check_syntax(attributes, "java") is False


def test_sql_backtracking_is_bounded():
    assert check_syntax("SELECT * FROM t" + " JOIN u" * 60 + " (", "sql") is False
    assert check_syntax("SELECT " + "DATE(" * 25 + "a b c" + ")" * 25, "sql") is False


def test_parsers_emit_no_warning_or_log(caplog):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert check_syntax(r"x = '\d' if 1else 2", "python")
        assert check_syntax("CREATE EXTENSION hstore", "sql")
    assert not caught and not caplog.records


def test_trees_ignore_layout_but_not_content():
    assert dump_python_ast(" if a . b == 'x' :") == dump_python_ast('if (a.b=="x"):')
    codes = ["else:", "else: pass", "finally:", "if a:", "elif a:", "a", "@a", "1", "1.0", "True"]
    assert len({dump_python_ast(code) for code in codes} - {None}) == len(codes)


@pytest.mark.parametrize(
    ("language", "valid_code", "invalid_code"),
    [
        ("java", "class A { int f() { return 1; } }", "class A { int f() { return 1 } }"),
        ("json", "null", "NaN"),
        ("json", '{"a": [' + "9" * 5_000 + "]}", '{"a": 1,}'),
        ("sql", "SELECT a FROM t WHERE b = 'it''s';", "SELECT a FROM t WHERE b = 'it's';"),
        ("sql", "SELECT TOP 3 [a b] FROM t", "hello world"),
        ("sql", "SELECT `a` FROM t WHERE b = 'it\\'s' LIMIT 1, 2", "SELECT a FROM"),
        ("sql", "SELECT a::int FROM t WHERE b ILIKE $1", ";"),
        ("shell", "grep -r 'a b' . | wc -l", "grep -r 'a b . | wc -l"),
        ("yaml", "a: !Ref b\n---\n- &c 1\n- *c", "a: b: c"),
        ("yaml", 'a: "\\U0001F642"', 'a: "\\UFFFFFFFF"'),
    ],
    ids=range(10),
)
def test_check_syntax(language, valid_code, invalid_code):
    assert check_syntax(valid_code, language) is True
    assert check_syntax(invalid_code, language) is False


def test_text_has_no_parser():
    assert check_syntax("((", "text") is None


@pytest.mark.parametrize(
    ("codes", "language"),
    [
        (["x = 1", "f(x)", "else :", "return x", "def f(:"], "python"),
        (['get_stock("a")', "reset()", "set_price('b', 70)"], "python"),
        (["{'on': True}", "{'name': 'a'}"], "python"),
        (['if a > 1:\n    log("b")'], "python"),
        (['LIMIT = "a"'], "python"),
        (["class A { }", "int x = 1;", "f(x);"], "java"),
        (["return x;", "return y;", "return z;", "return 0;", "int x = 1;"], "java"),
        (['shop.add("a", 3);'], "java"),
        (['{"on": true}', "[1, 2]", "{}", '"a"'], "json"),
        (["SELECT a FROM t;", "SELECT * FROM t WHERE a = 1;", "DROP TABLE t;"], "sql"),
        (["insert into t (a) values ('b')", "update t set a = 'c' where d = 1"], "sql"),
        (["SELECT TOP 3 [a b] FROM t", "CREATE TABLE `u` (a INT AUTO_INCREMENT)"], "sql"),
        (["name = 'a' AND size > 3"], "sql"),
        (["ls -la", "cat a.txt", "ps aux | grep x", "pwd"], "shell"),
        (['echo "a b"', "git commit -m 'fix: c'"], "shell"),
        (['NAME="a b"\nPORT=80', 'export HOME="/c"'], "shell"),
        (['NAME="a b"\nPORT=80'], "shell"),
        (["sqlite3 a.db 'SELECT a FROM t'"], "shell"),
        (['#!/bin/sh\nif [ -f "a" ]; then\n  rm "a"\nfi'], "shell"),
        (["name: a\nsize: 3", 'name: "b"\nsize: 4'], "yaml"),
        (['- "a"\n- "b"'], "yaml"),
        (["- name: a\n  run: ls -la | wc -l", "query: SELECT a FROM t"], "yaml"),
        (["_answer ( A , _const ( A , _city ( ' a b ' ) ) )"], "text"),
        (["( call SW.listValue en.block )"], "text"),
        (["answer(A, state(A))"], "text"),
        (["(dog).*", ".*([0-9]){2,}", "([a-z])|(cat)", "[AEIOU]"], "text"),
        (["find the largest city", "Select a file from the list.", "It is well-known."], "text"),
        (['Dear Ann, your "order" has shipped.', "Note: this is rare", "hello"], "text"),
        (["1", "0"], "text"),
        ([], "text"),
    ],
)
def test_guess_language(codes, language):
    assert guess_language(codes) == language
