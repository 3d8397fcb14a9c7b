import pytest

from lpn_tf.integrations.xmage import catalog, java, labels
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.rules import split_abilities, split_words


@pytest.mark.parametrize(
    ("type_line", "description", "expected"),
    [
        ("Creature", "Flying, ward {2} (Reminder.)", ["Flying", "Ward {2}"]),
        ("Enchantment", "Enchant artifact, creature, or land", None),
        ("Instant", "Choose one —\n• Draw.\n• Scry 1.", None),
        ("Enchantment — Saga", "I, II — Draw.\nIII — Scry 1.", None),
        ("Land — Forest", "Cycling {2}", ["{T}: Add {G}.", "Cycling {2}"]),
        ("Sorcery", "Surge {R}\nDraw a card.", ["Draw a card.", "Surge {R}"]),
        ("Artifact", "Station\n7+ | Flying\nDraw.", ["Station", "STATION 7+\nFlying\nDraw."]),
    ],
)
def test_rules_text_is_split_into_abilities(type_line, description, expected):
    card = Card(type=type_line, description=description).normalize()
    assert split_abilities(card) == (expected or [description])


@pytest.mark.parametrize(
    ("printed", "generated", "is_match"),
    [
        ("When Vera enters, scry 1.", "When {this} enters, scry 1. <i>(Reminder.)</i>", True),
        ("Raid — This creature attacks.", "<i>Raid</i> &mdash; {this} attacks", True),
        ("{T}: Add {R} or {G}.", "{T}: Add {R}.\n{T}: Add {G}.", True),
        ("It gets +1/+1.", "It gets -1/-1.", False),
        ("-2: Draw a card.", "+2: Draw a card.", False),
        ("Ward {2}", "Ward {3}", False),
        ("Exile it, then return that card.", "Exile it, then return it.", True),
        (
            "When Vera dies, count counters on it.",
            "When {this} dies, count counters on {this}.",
            True,
        ),
        (
            "When a Rat dies, count counters on it.",
            "When a Rat dies, count counters on {this}.",
            False,
        ),
        ("• Draw.\n• Scry 1.", "&bull Draw.<br>&bull Scry 1.", True),
        ("• Draw.\n• Scry 1.", "&bull Draw. Scry 1.", False),
    ],
)
def test_generated_text_is_compared_by_its_words(printed, generated, is_match):
    card = Card("Vera, Night Owl", type="Legendary Creature — Bird")
    assert (split_words(card, printed) == split_words(card, generated)) == is_match


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('add(new FilterPermanent("lands"));', ["land"]),
        ('add(new FilterLandPermanent("lands"));', []),
        ('add(new FilterLandCard("a land card or a card"));', ["or"]),
        ('add(new Filter("another token", TokenPredicate.TRUE));', ["another"]),
        ('add(new Token("", 1), new FilterPermanent("lands"));', ["land"]),
        ('add(new FilterPermanent(SubType.ELF, "Elves you control"));', ["you control"]),
        ('add(new FilterControlledPermanent(SubType.BIRD, "Elves you control"));', ["Elves"]),
        ('Filter filter = new Filter("power 3 or less");\nfilter.add(power(FEWER_THAN, 4));', []),
        (
            'Filter filter = new Filter("power 3 or less");\nfilter.add(power(FEWER_THAN, 3));',
            ["3 or less"],
        ),
    ],
)
def test_labels_need_code_that_implements_them(code, expected):
    assert labels.find_unsupported_words(java.mask(code).split("\n")) == expected


def test_the_data_file_has_special_rows_for_planeswalkers_spacecraft_and_dice():
    text = (
        "Véra|Set|1|M|{2}|Legendary Planeswalker - Vera|4|+1: Draw.$-2: Scry 1.|\n"
        "Ship|Set|2|R|{2}|Artifact - Spacecraft|||Station$STATION 7+$Flying$3/4|\n"
        "Die|Set|3|C|{2}|Instant|||Roll a d20.$1--9$Draw.$10--20$Scry 1.|\r\n"
    )
    cards = catalog.merge_printings(catalog.parse_data_file(text))
    assert (cards["Vera"].loyalty, cards["Vera"].description) == ("4", "+1: Draw.\n-2: Scry 1.")
    assert (cards["Ship"].power, cards["Ship"].description) == ("3", "Station\nSTATION 7+\nFlying")
    assert split_abilities(cards["Die"]) == ["Roll a d20.\n1—9 | Draw.\n10—20 | Scry 1."]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("Tap target land.", "add(new TapTargetEffect());", "has no target"),
        ("Tap target land.", "a.addTarget(first);\na.addTarget(second);", "more targets"),
        (
            "Whenever you cast a spell, copy it.",
            "add(new SpellCastControllerTriggeredAbility(new CopyTargetSpellEffect()));",
            "SetTargetPointer",
        ),
        ("When {this} enters, tap it.", "add(new TapTargetEffect());", "nothing sets"),
        (
            "{1}: Return this card from your graveyard.",
            "add(new SimpleActivatedAbility(effect, cost));",
            "Zone.GRAVEYARD",
        ),
    ],
)
def test_omissions_that_do_not_change_the_text_are_found(text, code, message):
    assert message in labels.find_inconsistency(text, [code])
