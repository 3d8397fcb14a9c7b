"""The paper's tokenization, and detokenization with learned whitespace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import regex

from lpn_tf.core.schema import Schema, Values

Words = tuple[str, ...]

_TOKEN = regex.compile(r"([^\S\n]*)(\n[^\S\n]*|\w+?(?<=\p{Ll})(?=\p{Lu})|\w+|\S)")


def tokenize_code(code: str) -> Words:
    """Split at all punctuation but `_`, and inside CamelCase. A line break keeps its indent."""
    return tuple(word for _, word in _TOKEN.findall(code))


def tokenize_record(values: Values, schema: Schema) -> Words:
    """Concatenate the fields, with a marker before each and one after the last."""
    words = []
    for name, value in zip(schema.names, values, strict=True):
        words += [f"<{name}>", *tokenize_code(" ".join(value.split()))]
    return (*words, "</>")


def is_marker(word: str) -> bool:
    """Return whether a word from `tokenize_record` is a field marker."""
    return len(word) > 1 and word[0] == "<"


def learn_spaces(codes: Sequence[str]) -> dict[str, str]:
    """Return the most frequent whitespace before a word, by context."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for code in codes:
        matches = _TOKEN.findall(code)
        for (space, _), contexts in zip(
            matches, _iterate_contexts([w for _, w in matches]), strict=True
        ):
            for context in contexts:
                counts[context][space] += 1
    return {context: spaces.most_common(1)[0][0] for context, spaces in counts.items()}


def detokenize(words: Words, spaces: Mapping[str, str]) -> str:
    """Join `words` with the whitespace from `learn_spaces`."""
    return "".join(
        next((spaces[context] for context in contexts if context in spaces), "") + word
        for word, contexts in zip(words, _iterate_contexts(words), strict=True)
    )


def _iterate_contexts(words: Sequence[str]) -> Iterator[list[str]]:
    """Yield each word's back-off contexts: the word, its predecessor and the open quote."""
    quote, left = "", "\n"
    for word in words:
        left_shape, word_shape = _get_word_shape(left), _get_word_shape(word)
        pairs = ((left, word), (left, word_shape), (left_shape, word), (left_shape, word_shape))
        yield [f"{quote}\0{a}\0{b}" for a, b in pairs]
        if word in ("'", '"') and quote in ("", word) and left != "\\":
            quote = "" if quote else word
        quote, left = "" if word[0] == "\n" else quote, word


def _get_word_shape(word: str) -> str:
    return "<A>" if word[0].isupper() else "<a>" if word[0].isalnum() else word[0]
