"""Arbitrary strings, and each language's own evaluation of a literal that holds one."""

import ast
import json
import random
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import yaml

# The language, code with one literal, and the fraction of values that it must be able to hold.
LITERAL_TEMPLATES = [
    ("python", 'x = "VALUE"', 1),
    ("python", "x = 'VALUE'", 1),
    ("python", 'x = """VALUE"""', 1),
    ("python", 'x = f"VALUE"', 1),
    ("python", 'x = r"VALUE"', 0.1),
    ("java", 'x = "VALUE";', 1),
    ("json", '{"x": "VALUE"}', 1),
    ("sql", "SELECT 'VALUE'", 0.8),
    ("shell", "emit 'VALUE'", 0.8),
    ("shell", 'emit "VALUE"', 0.8),
    ("shell", "emit VALUE", 0.8),
    ("yaml", 'x: "VALUE"', 1),
    ("yaml", "x: 'VALUE'", 0.2),
    ("yaml", "x: VALUE", 1),
]
_FRAGMENTS = [
    *("\\", '"', "'", '"""', "`", "$(", "${x}", "{", "}", ");", " #", "--", "/*", ": ", "\\u0022"),
    *(
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "\0",
        "\x01",
        "\x1f",
        "\x7f",
        "\x85",
        "\xa0",
        "\u2028",
        "\ufeff",
    ),
    *("a", "Word", "n", "7", "-", "’", "“", "é", "e\u0301", "名前", "ชื่อ", "дом", "🙂", "%s"),
]
_JAVA_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"'}


def create_random_values(count, seed):
    """Return strings of syntax fragments and arbitrary code points, none of them blank."""
    rng = random.Random(seed)

    def create_part():
        code_point = rng.randrange(rng.choice([0x80, 0xD800, 0x110000]))
        is_fragment = rng.random() < 0.7 or 0xD800 <= code_point < 0xE000
        return rng.choice(_FRAGMENTS) if is_fragment else chr(code_point)

    values = ("".join(create_part() for _ in range(rng.randint(1, 8))) for _ in range(3 * count))
    return [value for value in values if re.search(r"[^\x00-\x20\xa0\u202f]", value)][:count]


def parse_literal(language, codes):
    """Return the value of the only literal in each of `codes`. Any other code is an error."""
    if language == "shell":
        # Restricted, and with no PATH, so that an escaping bug cannot run a program.
        script = "emit() { printf '%s\\0' \"$#:$1\"; }\n" + "\n".join(codes)
        command = [
            "env",
            "PATH=/nonexistent",
            "LC_ALL=C",
            shutil.which("bash"),
            "--restricted",
            "-s",
        ]
        process = subprocess.run(command, input=script.encode(), capture_output=True, check=True)
        assert not process.stderr
        return [text.removeprefix("1:") for text in process.stdout.decode().split("\0")[:-1]]
    return [_PARSERS[language](code) for code in codes]


def _parse_python(code):
    (statement,) = ast.parse(code).body
    (constant,) = getattr(statement.value, "values", [statement.value])
    return constant.value


def _parse_java(code):
    """Decode the escapes of sections 3.3 and 3.10.7 of the Java Language Specification."""
    code = re.sub(r"\\\\|\\u([0-9a-f]{4})", lambda m: chr(int(m[1], 16)) if m[1] else m[0], code)
    (body,) = re.fullmatch(r'x = "((?:[^"\\\r\n]|\\.)*)";', code).groups()
    return re.sub(
        r"\\([0-3][0-7]{2}|.)", lambda m: _JAVA_ESCAPES.get(m[1]) or chr(int(m[1], 8)), body
    )


def _parse_sql(code):
    with closing(sqlite3.connect(":memory:")) as connection:
        ((value,),) = connection.execute(code).fetchall()
    return value


def _get_only_value(mapping):
    assert mapping.keys() == {"x"}
    return mapping["x"]


_PARSERS = {
    "python": _parse_python,
    "java": _parse_java,
    "json": lambda code: _get_only_value(json.loads(code)),
    "sql": _parse_sql,
    "yaml": lambda code: _get_only_value(yaml.safe_load(code)),
}
