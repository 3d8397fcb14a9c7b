"""A small XMage tree of stand-in classes, compiled once, and a model with scripted outputs."""

import shutil
import subprocess
from dataclasses import dataclass, field, replace

import pytest

from lpn_tf.core.outputs import Output
from lpn_tf.data.dataset_schemas import SCHEMAS
from lpn_tf.integrations.xmage.checker import CardChecker
from lpn_tf.integrations.xmage.tree import XmageTree

STAND_INS = {
    "MageInt": "class MageInt { public MageInt(int value) {} }",
    "constants.Rarity": "enum Rarity { COMMON }",
    "constants.CardType": "enum CardType { CREATURE, INSTANT }",
    "constants.SubType": "enum SubType { BIRD, ELF }",
    "cards.CardSetInfo": """class CardSetInfo {
        public CardSetInfo(String name, String set, String number, mage.constants.Rarity r) {} }""",
    "cards.CardImpl": """abstract class CardImpl {
        protected mage.MageInt power, toughness;
        protected List<mage.constants.SubType> subtype = new java.util.ArrayList<>();
        private List<String> rules = new java.util.ArrayList<>();
        public CardImpl(UUID id, CardSetInfo info, mage.constants.CardType[] types, String cost) {}
        public CardImpl(CardImpl card) {}
        public void addAbility(mage.abilities.Ability ability) { rules.add(ability.rule); }
        public List<String> getRules() { return rules; }
        public abstract CardImpl copy(); }""",
    "filter.FilterPermanent": """class FilterPermanent {
        public String label;
        public FilterPermanent(String label) { this.label = label; }
        public void add(Object predicate) {} }""",
    "abilities.Ability": """class Ability {
        public String rule;
        public Ability setText(String text) { rule = text; return this; } }""",
    "abilities.DrawAbility": """class DrawAbility extends Ability {
        public DrawAbility(int count) { rule = "When {this} enters, draw " + count + "."; } }""",
    "abilities.GlideAbility": """class GlideAbility extends Ability {
        public GlideAbility(String cost) { rule = "Glide " + cost + " <i>(Reminder.)</i>"; } }""",
    "abilities.TapAbility": """class TapAbility extends Ability {
        public TapAbility(mage.filter.FilterPermanent f) { rule = "Tap " + f.label + "."; } }""",
    "abilities.CreateAbility": """class CreateAbility extends Ability {
        public CreateAbility(mage.tokens.Token t) { rule = "Create a " + t.text + "."; } }""",
    "tokens.Token": """class Token {
        public String text;
        public Token(String name, String text) { this.text = text; } }""",
    "tokens.BirdToken": """class BirdToken extends Token {
        public BirdToken() { super("Bird", "1/1 Bird token"); } }""",
    "tokens.Bird22Token": """class Bird22Token extends Token {
        public Bird22Token() { super("Bird", "2/2 Bird token"); } }""",
}
DATA_FILE = """\
Moss Owl|First Set|1|C|{GU}|Creature - Bird|1|2|When Moss Owl enters, draw 2.$Glide {2}|
Old Owl|First Set|2|C|{G}|Creature - Bird|1|1||
Day Side|First Set|3|C|{B}|Creature - Bird|3|3||
Night Side|First Set|3|C||Creature - Bird|4|4||
Far Owl|Second Set|1|C|{W}|Creature - Bird|2|2||
"""


@dataclass
class ScriptedModel:
    """Returns the listed codes for a description, best first, and records each beam size."""

    codes: dict[str, list[str]] = field(default_factory=dict)
    beams: list[tuple[str, int]] = field(default_factory=list)
    log_prob_offset: float = 0.0
    schema = SCHEMAS["xmage_cards"]

    def generate(self, records, beam=5, n_best=1):
        results = []
        for record in records:
            self.beams.append((record["description"], beam))
            codes = self.codes.get(record["description"], [""])[:n_best]
            best, *others = (
                Output(code, self.log_prob_offset - 0.1 * rank) for rank, code in enumerate(codes)
            )
            results.append(replace(best, alternatives=tuple(others)))
        return results


def create_tree(root):
    files = {
        "Utils/mtg-cards-data.txt": DATA_FILE,
        "Utils/mtg-sets-data.txt": "First Set|FST|\nSecond Set|SND|\n",
        "Mage.Sets/src/mage/cards/o/OldOwl.java": "package mage.cards.o;\n",
    }
    for name, body in STAND_INS.items():
        package = f"mage.{name}".rpartition(".")[0]
        imports = "import java.util.List;\nimport java.util.UUID;"
        files[f"Mage/mage/{name.replace('.', '/')}.java"] = (
            f"package {package};\n{imports}\npublic {body}"
        )
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return XmageTree(root)


@pytest.fixture
def tree(tmp_path):
    return create_tree(tmp_path / "mage")


@pytest.fixture
def scripted_model():
    return ScriptedModel()


@pytest.fixture(scope="session")
def classpath(tmp_path_factory):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    root = create_tree(tmp_path_factory.mktemp("mage")).root
    subprocess.run(["javac", "-d", root / "classes", *root.glob("Mage/**/*.java")], check=True)
    return str(root / "classes")


@pytest.fixture(scope="session")
def checker(classpath):
    with CardChecker(classpath) as started:
        yield started
