"""The fields of each named dataset."""

from lpn_tf.core.schema import WHOLE_NUMBER, Field, Schema

OVERNIGHT_DOMAINS = (
    *("basketball", "blocks", "calendar", "housing"),
    *("publications", "recipes", "restaurants", "socialnetwork"),
)

MAGIC_SELF_REFERENCE = (
    r"\b[Tt]his (?:creature|artifact|enchantment|land|permanent|planeswalker|Aura|Equipment"
    r"|Vehicle|Saga|Class|Case|Spacecraft)\b"
)
"""How rules text refers to its own card. XMage's strings have `{this}` instead."""

# Each list of rewrites takes a dataset's spelling and the printed card's to the same string.
_NIL = (r"^\s*NIL\s*$", "")
_NO_NUMBER = (r"^\s*(?:NIL|-1)\s*$", "")
_SPACES = (r"\s+", " ")
_TAGS = r"<\s*/?\s*[bi]\s*>"
_HEARTHSTONE_TEXT = (
    (rf"{_NIL[0]}|{_TAGS}", ""),
    (r"[$#](\d)", r"\1"),
    (r"(?:\s|\bNL\b)+", " "),
)
_MAGIC_HYBRID = (r"\{([2WUBRG])([WUBRGP])\}", r"{\1/\2}")
_MAGIC_COST = ((r"\bNIL\b|\s", ""), _MAGIC_HYBRID)
# Some type lines have three spaces where the dash was.
_MAGIC_TYPE = ((r"\s*[—–]\s*|\b {3}\b", " - "), _SPACES)
_MAGIC_RARITY = (
    (r"(?i)^\s*c(?:ommon)?\s*$", "C"),
    (r"(?i)^\s*u(?:ncommon)?\s*$", "U"),
    (r"(?i)^\s*r(?:are)?\s*$", "R"),
    (r"(?i)^\s*m(?:ythic(?:\s+rare)?)?\s*$", "M"),
    (r"(?i)^\s*(?:basic\s+)?l(?:and)?\s*$", "L"),
)
_MAGIC_TEXT = (
    (rf"{_NIL[0]}|{_TAGS}", ""),
    # The dataset has a bare hyphen between a keyword and its cost.
    (r"[—–]|\b(Buyback|Cycling|Echo|Equip|Flashback|Kicker|Morph|upkeep)-", r"\1 - "),
    ("−", "-"),
    (r"[ \t]+", " "),
    (r" ?[$\n][$\s]*", "\n"),
    (r"\n(?:• ?|[*-] )", "\n• "),
    (r'" ?([^"]*?) ?"', r'"\1"'),
    (r"([({]) | ([.,:;?!)}]|'\B)", r"\1\2"),
    (r"(?i)\{t(?:ap)?\}", "{T}"),
    (r"\{untap\}", "{Q}"),
    (r"\{snow\}", "{S}"),
    _MAGIC_HYBRID,
)
_XMAGE_TEXT = (
    (rf"{_TAGS}| ?\([^()\n]*\)", ""),
    ("−", "-"),
    ("--|–", "—"),
    (r"[ \t]+", " "),
    (r"(^|\n) ?\[([+-]?\w+)\]:", r"\1\2:"),
    (r" ?[$\n][$\s]*", "\n"),
    (r"\n\* ", "\n• "),
    _MAGIC_HYBRID,
    (MAGIC_SELF_REFERENCE, "{this}"),
)
_UTTERANCE = Field("utterance", "text", (_SPACES,), lower=True)

SCHEMAS: dict[str, Schema] = {
    "hearthstone_cards": Schema(
        (
            Field("name", "text", (_SPACES,)),
            Field("attack", "singular", (WHOLE_NUMBER, _NO_NUMBER)),
            Field("health", "singular", (WHOLE_NUMBER, _NO_NUMBER)),
            Field("cost", "singular", (WHOLE_NUMBER, _NO_NUMBER)),
            Field("durability", "singular", (WHOLE_NUMBER, _NO_NUMBER)),
            Field("type", "singular"),
            Field("class", "singular", (_NIL,)),
            Field("race", "singular", (_NIL,)),
            Field("rarity", "singular", (_NIL,)),
            Field("description", "text", _HEARTHSTONE_TEXT),
        ),
        "python",
    ),
    "mtg_cards": Schema(
        (
            Field("name", "text", (_SPACES,)),
            Field("power", "singular", (WHOLE_NUMBER, _NIL)),
            Field("toughness", "singular", (WHOLE_NUMBER, _NIL)),
            Field("cost", "text", _MAGIC_COST),
            Field("loyalty", "singular", (WHOLE_NUMBER, _NIL)),
            Field("type", "text", _MAGIC_TYPE),
            Field("set", "singular"),
            Field("number", "singular", (WHOLE_NUMBER,)),
            Field("rarity", "singular", _MAGIC_RARITY),
            Field("description", "text", _MAGIC_TEXT),
        ),
        "java",
    ),
    "xmage_cards": Schema(
        (
            Field("name", "text", (_SPACES,)),
            Field("cost", "text", _MAGIC_COST),
            Field("type", "text", ((r"\s*[—–]\s*|\s+--?\s+", " - "), _SPACES)),
            Field("power", "singular", (WHOLE_NUMBER,)),
            Field("toughness", "singular", (WHOLE_NUMBER,)),
            Field("loyalty", "singular", (WHOLE_NUMBER,)),
            Field("description", "text", _XMAGE_TEXT),
        ),
        "java",
    ),
    "django_code": Schema((Field("description"),), "python"),
    "overnight": Schema((_UTTERANCE, Field("domain", "singular", lower=True))),
    "geoquery": Schema((_UTTERANCE,)),
    "sample": Schema(
        (
            Field("name", "text", (_SPACES,)),
            Field("cost", "singular", (WHOLE_NUMBER,)),
            Field("attack", "singular", (WHOLE_NUMBER,)),
            Field("health", "singular", (WHOLE_NUMBER,)),
            Field("type", "singular"),
            Field("faction", "singular"),
            Field("rarity", "singular"),
            Field("description", "text", (_SPACES,)),
        ),
        "python",
    ),
}
