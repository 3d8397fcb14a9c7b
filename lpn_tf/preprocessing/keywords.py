"""Distinguishing the code's keywords from the user's values, where the record has both.

`largest` in "the largest city" is also in the code, as `_largest(...)`. A network that learns to
copy it will generate `_tallest(...)` for "the tallest mountain". It should copy only where new
words can occur. A *context* is the two pieces before a position in the code. It is *closed* if

- almost none of the words copied after it are rare, so that a new word is improbable, and
- it is often followed by a word that the record lacks, so that records are known to paraphrase it.

The second condition keeps a context open that takes, say, one of ten table names, always verbatim.
"""

from collections import Counter
from collections.abc import Sequence

from lpn_tf.core.schema import Example, subsample_examples
from lpn_tf.preprocessing import alignment

_MAX_CHARACTERS = 3_000_000
_MAX_RARE_COUNT = 2
"""A word is rare if at most this many examples have it in their code."""
_MIN_CONTEXT_COUNT = 30
_MAX_RARE_FRACTION, _MAX_COPIED_FRACTION = 0.03, 0.8

type _Context = tuple[bytes, bytes]


def find_keywords(examples: Sequence[Example]) -> frozenset[bytes]:
    """Return the words that, when their record has them too, mostly follow closed contexts."""
    examples = subsample_examples(examples, _MAX_CHARACTERS)
    codes = [[p for p in alignment.split_pieces(e.code) if p.strip()] for e in examples]
    frequencies = Counter(piece for code in codes for piece in set(code))
    totals, copied, rare = Counter[_Context](), Counter[_Context](), Counter[_Context]()
    occurrences = Counter[tuple[_Context, bytes]]()
    for example, code in zip(examples, codes, strict=True):
        record_pieces = alignment.get_record_pieces(example.values)
        for first, second, word in zip([b"", b"", *code], [b"", *code], code, strict=False):
            context = first, second
            totals[context] += word.isalpha()
            if word.isalpha() and word.lower() in record_pieces:
                copied[context] += 1
                rare[context] += frequencies[word] <= _MAX_RARE_COUNT
                occurrences[context, word] += 1
    closed_contexts = {
        context
        for context, total in totals.items()
        if total >= _MIN_CONTEXT_COUNT
        and rare[context] <= _MAX_RARE_FRACTION * copied[context]
        and copied[context] < _MAX_COPIED_FRACTION * total
    }
    votes = Counter[bytes]()
    for (context, word), count in occurrences.items():
        votes[word] += count if context in closed_contexts else -count
    return frozenset(
        w for w, vote in votes.items() if vote > 0 and frequencies[w] > _MAX_RARE_COUNT
    )
