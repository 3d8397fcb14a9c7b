import json

import pytest

import lpn_tf
from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.classes import CardClass, format_class
from lpn_tf.integrations.xmage.repair import Repairer
from lpn_tf.integrations.xmage.results import Status
from lpn_tf.integrations.xmage.writer import CardWriter

DRAW = "When {this} enters, draw 2."
ELF_FILTER = 'FilterPermanent filter = new FilterPermanent("Elves");\n'
TAP = "this.addAbility(new TapAbility(filter));"
EXPECTED_FILE = """\
package mage.cards.m;

import mage.MageInt;
import mage.abilities.DrawAbility;
import mage.abilities.TapAbility;
import mage.cards.CardImpl;
import mage.cards.CardSetInfo;
import mage.constants.CardType;
import mage.constants.SubType;
import mage.filter.FilterPermanent;

import java.util.UUID;

/**
 * @author anonymous
 */
public final class MossOwl extends CardImpl {

    private static final FilterPermanent filter = new FilterPermanent("Elves");

    static {
        filter.add(SubType.ELF);
    }

    public MossOwl(UUID ownerId, CardSetInfo setInfo) {
        super(ownerId, setInfo, new CardType[]{CardType.CREATURE}, "{G}");

        this.subtype.add(SubType.BIRD);
        this.power = new MageInt(1);
        this.toughness = new MageInt(2);

        // When Moss Owl enters, draw 2.
        this.addAbility(new DrawAbility(2));

        // Tap Elves.
        this.addAbility(new TapAbility(filter));

        // Win the game.
        // TODO: XMage prints: When {this} enters, draw 9.
        // this.addAbility(new DrawAbility(9));
    }

    private MossOwl(final MossOwl card) {
        super(card);
    }

    @Override
    public MossOwl copy() {
        return new MossOwl(this);
    }
}
"""


def add_ability(call):
    return f"this.addAbility(new {call});"


@pytest.fixture
def write_card(scripted_model, tree, checker):
    def write(description, codes, name="Moss Owl", type_line="Creature — Bird", jvm=checker):
        scripted_model.codes = codes
        card = Card(name, "{G}", type_line, "1", "2", "", description).normalize()
        return next(CardWriter(scripted_model, tree, jvm).write_cards([card]))

    return write


def test_each_ability_gets_its_first_matching_candidate_or_a_todo(write_card, scripted_model):
    wrong_calls = ["Missing()", "DrawAbility()", "DrawAbility(3)", "DrawAbility(4)"]
    result = write_card(
        "When Moss Owl enters, draw 2.\nTap Elves.\nWin the game.",
        {
            DRAW: list(map(add_ability, [*wrong_calls, "DrawAbility(2)"])),
            "Tap Elves.": [ELF_FILTER + TAP, f"{ELF_FILTER}filter.add(SubType.ELF);\n{TAP}"],
            "Win the game.": list(map(add_ability, ["DrawAbility()", "DrawAbility(9)"])),
        },
    )
    assert result.source == EXPECTED_FILE
    assert result.is_compiled
    assert [ability.status for ability in result.abilities] == ["text match", "text match", "TODO"]
    assert [text for text, beam in scripted_model.beams if beam == 32] == [DRAW, "Win the game."]


def test_code_that_sets_its_own_text_is_no_text_match(write_card):
    code = add_ability('DrawAbility(2).setText("Draw two cards.")')
    result = write_card("Draw two cards.", {"Draw two cards.": [code]})
    assert result.abilities[0].status == Status.OWN_TEXT


@pytest.mark.parametrize(
    ("statement", "is_used"),
    [
        ("this.addAbility(new DrawAbility(1 + 1));", True),
        ("this.addAbility(new DrawAbility(3));", False),
        ("System.gc();\nthis.addAbility(new DrawAbility(2));", False),
    ],
)
def test_the_whole_class_supplies_an_ability_if_it_passes(write_card, statement, is_used):
    text, alone = "When Moss Owl enters, draw 2.", add_ability("DrawAbility(2)")
    whole_class = format_class(Card("Moss Owl"), CardClass([statement.split("\n")]))
    (ability,) = write_card(text, {DRAW: [alone], text: [whole_class]}).to_dict()["abilities"]
    assert (ability["code"], ability["status"]) == (statement if is_used else alone, "text match")


def test_an_improbable_text_match_is_a_todo(write_card, scripted_model):
    scripted_model.log_prob_offset = -5
    result = write_card("When Moss Owl enters, draw 2.", {DRAW: [add_ability("DrawAbility(2)")]})
    assert result.abilities[0].status == Status.TODO
    assert "unsure of the code\n        // this.addAbility(new DrawAbility(2));" in result.source


def test_the_class_of_an_ability_word_replaces_the_trigger_and_its_filter(tree):
    code = f"{ELF_FILTER}this.addAbility(new TapAbility(new DrawEffect(1), filter, false));"
    variants = Repairer(tree.project).list_variants("Glide — Draw.", java.mask(code).split("\n"))
    assert variants[1] == [add_ability("GlideAbility(new DrawEffect(1))")]


def test_keywords_and_tokens_that_the_model_does_not_know_come_from_the_tree(write_card):
    create = "Create a 2/2 Bird token."
    codes = {"Glide {2}": [add_ability("FlyAbility()")]}
    codes[create] = [add_ability("CreateAbility(new BirdToken())")]
    result = write_card(f"Glide {{2}}\n{create}", codes)
    assert [ability["code"] for ability in result.to_dict()["abilities"]] == [
        add_ability('GlideAbility("{2}")'),
        add_ability("CreateAbility(new Bird22Token())"),
    ]


def test_an_unknown_subtype_is_a_todo(write_card):
    result = write_card("", {}, type_line="Creature — Bird Alien")
    assert result.is_compiled
    assert "SubType.BIRD" in result.source
    assert "// Alien\n        // TODO: SubType lacks this subtype" in result.source


def test_card_text_stays_text(write_card, tmp_path):
    text = 'Quote " */ \\u000a int x; \r } \\u002a/ .'
    escape = f'new java.io.File("{tmp_path / "created"}").mkdir();'
    result = write_card(text, {'Quote " */ \\u000a int x;': [escape]}, name='../"Ö\\u0022" */ Owl')
    assert result.is_compiled
    assert str(result.card.path) == "Mage.Sets/src/mage/cards/o/OU0022Owl.java"
    assert not (tmp_path / "created").exists()


def test_without_a_jvm_only_names_and_labels_are_checked(write_card):
    codes = {DRAW: list(map(add_ability, ["Missing()", "DrawAbility(3)"]))}
    result = write_card(DRAW, codes | {"Tap Elves.": [ELF_FILTER + TAP]}, jvm=None)
    assert not result.is_compiled
    assert result.abilities[0].status == Status.UNCHECKED
    assert "        this.addAbility(new DrawAbility(3));" in result.source


@pytest.fixture
def run_xmage(run_cli, tree, scripted_model, monkeypatch):
    scripted_model.codes = {DRAW: [add_ability("DrawAbility(2)")]}
    monkeypatch.setattr(lpn_tf, "load", lambda name: scripted_model)
    return lambda *arguments: run_cli("xmage", "--project", tree.root, *arguments)


def test_the_command_writes_a_checked_file_and_never_overwrites(run_xmage, tree, classpath):
    path = tree.root / "Mage.Sets/src/mage/cards/m/MossOwl.java"
    result = run_xmage("moss owl", "--classpath", classpath, "--write")
    assert (result.status, result.out) == (0, "")
    assert "(compiles)\n  text match  When Moss Owl enters, draw 2.\n" in result.err
    assert '"{G/U}"' in path.read_text()

    path.write_text("edited")
    result = run_xmage("Moss Owl", "--write")
    assert (result.status, path.read_text()) == (1, "edited")
    assert "was not overwritten" in result.err


def test_a_set_gives_its_unimplemented_cards_and_refuses_other_layouts(run_xmage):
    result = run_xmage("--set", "fst", "--json")
    errors = {row["name"]: row["error"] for row in map(json.loads, result.out.splitlines())}
    refusal = "the layout 'multi-faced' is not supported"
    assert errors == {"Moss Owl": "", "Day Side": refusal, "Night Side": refusal}
    assert result.status == 0


def test_cards_can_come_from_scryfall(run_xmage, tmp_path):
    cards = [
        {"name": "New Owl", "layout": "normal", "type_line": "Instant", "mana_cost": "{U}"},
        {"name": "Up // Down", "layout": "split", "card_faces": []},
    ]
    (tmp_path / "cards.json").write_text(json.dumps({"object": "list", "data": cards}))
    result = run_xmage("--scryfall", tmp_path / "cards.json")
    assert 'new CardType[]{CardType.INSTANT}, "{U}");' in result.out
    assert "Up // Down: the layout 'split' is not supported" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Mos Owl"], "unknown card 'Mos Owl'; did you mean 'Moss Owl'"),
        (["--set", "XYZ"], "unknown set 'XYZ'"),
        (["--scryfall", __file__], "as Scryfall's JSON"),
        (["Day Side"], "the layout 'multi-faced' is not supported"),
        ([], "give a CARD_NAME"),
    ],
)
def test_bad_input_gets_an_error(run_xmage, arguments, message):
    result = run_xmage(*arguments)
    assert result.status != 0
    assert message in result.err


def test_repairs_use_the_static_filters_and_ability_classes_of_the_tree(tree):
    (tree.root / "StaticFilters.java").write_text('Filter ELVES = new FilterPermanent("Elves");')
    block = java.mask(ELF_FILTER + TAP).split("\n")
    variants = Repairer(tree.project).list_variants("Draw — Tap Elves.", block)
    assert [java.unmask("\n".join(variant)) for variant in variants] == [
        add_ability("DrawAbility(StaticFilters.ELVES)"),
        add_ability("DrawAbility()"),
        add_ability("TapAbility(StaticFilters.ELVES)"),
        ELF_FILTER + TAP,
        add_ability("TapAbility(StaticFilters.ELVES).setAbilityWord(AbilityWord.DRAW)"),
        add_ability('TapAbility(StaticFilters.ELVES).withFlavorWord("Draw")'),
    ]


def test_an_inline_filter_is_replaced_by_each_constant_with_its_normalized_label(tree):
    constants = 'Filter ELF = new Filter("Elf");\nFilter AN_ELF = new Filter("an Elf");'
    (tree.root / "StaticFilters.java").write_text(constants)
    line = java.mask(add_ability('TapAbility(new FilterPermanent("an Elf"))'))
    assert Repairer(tree.project).list_variants("Tap an Elf.", [line]) == [
        [add_ability("TapAbility(StaticFilters.AN_ELF)")],
        [add_ability("TapAbility(StaticFilters.ELF)")],
        [line],
    ]


def test_a_second_targeted_line_of_a_spell_is_a_todo(write_card):
    codes = {text: ["this.getSpellAbility().addTarget(null);"] for text in ("Tap it.", "Copy it.")}
    result = write_card("Tap it.\nCopy it.", codes, type_line="Instant", jvm=None)
    assert [ability.status for ability in result.abilities] == [Status.UNCHECKED, Status.TODO]
