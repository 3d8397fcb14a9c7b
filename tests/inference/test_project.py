import pytest

from lpn_tf import LpnError
from lpn_tf.inference.project import Project


def create_project(root, language, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return Project(root, language)


@pytest.fixture
def java_project(tmp_path):
    files = {
        "src/shop/Item.java": "package shop;\nimport java.util.List;\npublic class Item {}",
        "src/shop/Color.java": "package shop;\npublic enum Color { RED }",
        "src/old/Item.java": "package old;\npublic class Item {}",
        "src/app/Cart.java": "package app;\nimport shop.Item;\npublic class Cart extends Item {}",
        ".cache/Hidden.java": "package cache;\npublic class Hidden {}",
    }
    return create_project(tmp_path, "java", files)


@pytest.fixture
def python_project(tmp_path):
    files = {
        "src/game/__init__.py": "",
        "src/game/actions.py": "import copy\nclass Heal: pass\nLIMIT = 3",
        "src/game/legacy.py": "class Heal: pass",
        "src/game/cards.py": f"from .actions import Heal\nopen({str(tmp_path / 'ran')!r}, 'w')",
        "src/game/broken.py": "print 'Python 2'",
    }
    return create_project(tmp_path, "python", files)


def test_java_imports_follow_the_package_and_prefer_the_most_used_class(java_project):
    code = "package app;\nclass Box<T> { List<Item> items; T value; String s = Color.RED.name(); }"
    lines = java_project.add_imports(code).splitlines()
    assert lines[:5] == [
        *("package app;", ""),
        *("import java.util.List;", "import shop.Color;", "import shop.Item;"),
    ]
    assert java_project.check_names({}, code) == (True, "")
    assert java_project.add_imports("\n".join(lines)) == "\n".join(lines)


def test_java_unknown_types_and_constants_are_named(java_project):
    code = 'class Box { Object a = new Hidden(Color.BLUE, Cart.INHERITED, "Text", new Box()); }'
    assert java_project.check_names({}, code) == (False, "not in the project: Color.BLUE, Hidden")


def test_python_imports_are_found_without_running_the_tree(python_project, tmp_path):
    code = "class Card:\n    def use(self, n):\n        return copy.copy(Heal(LIMIT + len(n)))"
    assert python_project.resolve_names(code) == (
        ["from game.actions import Heal", "from game.actions import LIMIT", "import copy"],
        [],
    )
    assert python_project.add_imports(code).endswith(f"import copy\n\n\n{code}")
    assert not (tmp_path / "ran").exists()


def test_python_unknown_names_exclude_those_that_the_code_binds(python_project):
    code = "import os\nclass A: pass\ndef f():\n    return [A(x, os, Burn) for x in range(3)]"
    assert python_project.resolve_names(code) == ([], ["Burn"])


@pytest.mark.parametrize(
    ("directory", "language", "message"),
    [
        ("missing", "java", "does not exist"),
        ("", "java", "no java"),
        ("", "text", "Java or Python"),
    ],
)
def test_unusable_projects_are_refused(tmp_path, directory, language, message):
    with pytest.raises(LpnError, match=message):
        Project(tmp_path / directory, language)
