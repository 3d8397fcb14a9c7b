import pytest

from lpn_tf import LpnError
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.checker import CardChecker
from lpn_tf.integrations.xmage.classes import CardClass, format_class

CARD = Card("Moss Owl", "{G}", "Creature")


def execute_statement(checker, tree, statement):
    code = f"package mage.cards.m;\n{format_class(CARD, CardClass([[statement]]))}"
    return checker.execute(CARD, tree.project.add_imports(code))


@pytest.mark.parametrize(
    ("statement", "status", "text"),
    [
        ("addAbility(new DrawAbility(2));", "instantiated", "When {this} enters, draw 2."),
        ('System.out.println("response\\tx"); System.err.print("é");', "instantiated", ""),
        ("addAbility(new DrawAbility(2, 3));", "compile_error", "constructor DrawAbility"),
        ("addAbility(null);", "runtime_error", "java.lang.NullPointerException"),
    ],
)
def test_a_class_is_compiled_and_instantiated(checker, tree, statement, status, text):
    execution = execute_statement(checker, tree, statement)
    assert execution.status == status
    assert execution.text.startswith(text)


def test_the_jvm_is_restarted_after_a_hang_and_after_an_exit(checker, tree, monkeypatch):
    assert execute_statement(checker, tree, "").is_instantiated
    with monkeypatch.context() as patch:
        patch.setattr(checker, "timeout", 0.5)
        execution = execute_statement(checker, tree, "while (ownerId != null) {}")
    assert execution[:2] == ("runtime_error", "timeout after 0.5 seconds")
    assert "the JVM exited" in execute_statement(checker, tree, "System.exit(3);").text
    assert execute_statement(checker, tree, "").is_instantiated


@pytest.mark.usefixtures("classpath")
def test_a_classpath_without_xmage_is_an_error(tmp_path):
    with pytest.raises(LpnError, match=r"mage\.cards\.CardSetInfo"), CardChecker(str(tmp_path)):
        pass


def test_a_missing_jdk_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LpnError, match="needs `java`"), CardChecker(str(tmp_path)):
        pass
