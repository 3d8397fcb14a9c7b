import os
import subprocess

import pytest

from lpn_tf import LpnError
from lpn_tf.data.datasets import load_dataset
from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.classes import format_class
from lpn_tfds.xmage_cards.canonical import canonicalize_class
from lpn_tfds.xmage_cards.default_arguments import DefaultArguments

LIBRARY = """
public class Trigger {
    public Trigger(Effect effect) { this(effect, false); }
    public Trigger(Effect effect, boolean optional) { super(); }
    public Trigger(int count) { this(Zone.HAND, count); }
    public Trigger(Zone zone, int count) { super(); }
    public Trigger(Zone zone, Value count) { super(); }
}
"""
DATA_FILE = """\
Moss Owl|First|1|C|{G}|Creature - Bird|1|2|Flying$When Moss Owl enters, draw a card.|
Odd Owl|First|2|C|{U}|Creature - Bird|1|1|Vigilance$Do something odd.|
Dawn Owl|Second|1|C|{W}|Creature - Bird|2|2|Flying|
Dusk Owl|Third|1|C|{B}|Creature - Bird|3|3|Flying|
Day Side|Third|2a|C|{B}|Creature - Bird|3|3|Flying|
Night Side|Third|2b|C||Creature - Bird|4|4|Flying|
"""
FLYING = "// Flying\nthis.addAbility(FlyingAbility.getInstance());"


def format_source(name, statements, fields="", helpers=""):
    return f"""package mage.cards.x;
import static mage.filter.StaticFilters.FILTER_LAND;
/** @author someone */
public final class {name} extends CardImpl {{
    {fields}
    public {name}(UUID ownerId, CardSetInfo setInfo) {{
        super(ownerId,setInfo,new CardType[] {{ CardType.CREATURE }}, "{{G}}");
        subtype.add(SubType.BIRD);
        {statements}
    }}
    private {name}(final {name} card) {{ super(card); }}
    @Override
    public {name} copy() {{ return new {name}(this); }}
}}
{helpers}"""


def commit_files(clone, date, files):
    for name, text in files.items():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).write_text(text)
    environment = os.environ | {"GIT_COMMITTER_DATE": f"{date}T12:00:00"}
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", date]):
        subprocess.run([*git, *arguments], check=True, env=environment)


def create_card_file(name, statements, **parts):
    path = f"Mage.Sets/src/mage/cards/{name[0].lower()}/{name}.java"
    return {path: format_source(name, statements, **parts)}


@pytest.fixture
def mage_clone(tmp_path, monkeypatch, data_dir):
    clone = tmp_path / "mage"
    draw = "// When Moss Owl enters, draw a card.\naddAbility(new Trigger(new Draw(1), false));"
    odd = "// Vigilance\naddAbility(new VigilanceAbility());\n// Do something odd.\n"
    commit_files(
        clone,
        "2025-03-01",
        {"Mage/src/main/java/mage/Trigger.java": LIBRARY, "Utils/mtg-cards-data.txt": DATA_FILE}
        | create_card_file("MossOwl", f"{FLYING}\n{draw}")
        | create_card_file("OddOwl", f"{odd}addAbility(new Odd());", helpers="class Odd {}"),
    )
    commit_files(clone, "2026-02-01", create_card_file("DawnOwl", FLYING))
    edited = create_card_file("DawnOwl", f"{FLYING}\n")
    new_cards = create_card_file("DuskOwl", FLYING) | create_card_file("DaySide", FLYING)
    commit_files(clone, "2026-06-01", edited | new_cards)
    monkeypatch.setenv("LPN_TF_MAGE_DIR", str(clone))
    monkeypatch.setenv("LPN_TF_FORGE_DIR", str(tmp_path / "forge"))
    return clone


def test_splits_follow_the_date_on_which_a_class_was_added(mage_clone):
    splits = load_dataset("xmage_cards").splits
    assert [example.values[0] for example in splits["dev"]] == ["Dawn Owl"]
    assert [example.values[:5] for example in splits["test"]] == [
        ("Dusk Owl", "{B}", "Creature — Bird", "3", "3")
    ]
    card, *abilities, recombined = splits["train"]
    assert "new MageInt(2);\n\nthis.addAbility(FlyingAbility.getInstance());\n\n" in card.code
    assert {example.values[-1]: example.code for example in abilities} == {
        "Flying": "this.addAbility(FlyingAbility.getInstance());",
        "When {this} enters, draw a card.": "this.addAbility(new Trigger(new Draw(1)));",
        "Vigilance": "this.addAbility(new VigilanceAbility());",
    }
    codes = {example.values[-1]: example.code for example in abilities}
    blocks = [codes[text] for text in recombined.values[-1].split("\n")]
    assert "\n\n".join(["", *blocks]) + "\n}\nprivate " in recombined.code


def test_card_text_comes_from_a_forge_clone_if_there_is_one(mage_clone, tmp_path):
    scripts = {
        f"forge-gui/res/cardsfolder/{name}.txt": f"Name:{name} Owl\nManaCost:10 WU\n"
        "Types:Legendary Creature Bird\nPT:*/4\nOracle:Flying (Reminder.)\\nDraw a card."
        for name in ("Moss", "Dawn", "Dusk")
    }
    commit_files(tmp_path / "forge", "2026-07-01", scripts)
    corpus = load_dataset("xmage_cards")
    assert corpus.splits["test"][0].values == (
        *("Dusk Owl", "{10}{W/U}", "Legendary Creature — Bird"),
        *("*", "4", "", "Flying\nDraw a card."),
    )
    assert "Forge" in corpus.notes[0]


def test_a_missing_clone_is_named(tmp_path, monkeypatch, data_dir):
    monkeypatch.setenv("LPN_TF_MAGE_DIR", str(tmp_path / "missing"))
    with pytest.raises(LpnError, match="LPN_TF_MAGE_DIR"):
        load_dataset("xmage_cards")


def test_each_ability_becomes_a_block_with_its_own_variables():
    card = Card("Moss Owl", "{G}", "Creature — Bird", description="Tap a Forest.\nDestroy a land.")
    fields = """private static final FilterPermanent forest = new FilterLand("a  " + "Forest; {");
        static { forest.add(SubType.FOREST.getPredicate()); }"""
    statements = """
        // Tap a Forest.
        Trigger trigger = new Trigger( new Tap(forest),
            false );
        this.addAbility(trigger);
        // Destroy a land.
        Effect effect = new Destroy();
        effect.setText("new Trigger(effect, false)");
        SimpleAbility first = new SimpleAbility(effect);
        first.addTarget(new Target(FILTER_LAND)); /* A comment. */
        first.addCost(new Cost());
        this.addAbility(first);"""
    source = format_source("MossOwl", statements, fields)
    canonical = canonicalize_class(card, source, DefaultArguments([LIBRARY]))
    assert format_class(card, canonical.parts).split("\n")[4:16] == [
        "",
        'FilterLand filter = new FilterLand("a  Forest; {");',
        "filter.add(SubType.FOREST.getPredicate());",
        "this.addAbility(new Trigger(new Tap(filter)));",
        "",
        'Ability ability = new SimpleAbility(new Destroy().setText("new Trigger(effect, false)"));',
        "ability.addCost(new Cost());",
        "ability.addTarget(new Target(StaticFilters.FILTER_LAND));",
        "this.addAbility(ability);",
        "}",
        "private MossOwl(final MossOwl card) {",
        "super(card);",
    ]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("new Trigger(new Trigger(e, false), false)", "new Trigger(new Trigger(e))"),
        ("new Trigger(e, true)", "new Trigger(e, true)"),
        ("new Trigger(Zone.HAND, 2)", "new Trigger(2)"),
        ("new Trigger(Zone.HAND, unknownType)", "new Trigger(Zone.HAND, unknownType)"),
    ],
)
def test_only_arguments_that_an_overload_supplies_are_removed(call, expected):
    assert DefaultArguments([LIBRARY]).remove_defaults(java.mask(call)) == expected
