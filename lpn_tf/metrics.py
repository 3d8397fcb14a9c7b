"""Scores generated code against references. Every metric runs from 0 to 100."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import Language
from lpn_tf.core.syntax import check_syntax, dump_python_ast

_BLEU_ORDER = 4
_RESAMPLE_COUNT = 1_000
_TOKEN = re.compile(
    r"""
    "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+'         # a string literal
    | \w+
    | \+\+ | -- | && | \|\| | -> | :: | \\\+ | [-+*/<>=!]=  # an operator of two characters
    | \S
    """,
    re.VERBOSE,
)
_DOTTED_TOKEN = re.compile(r"\w+(?:\.\w+)+ |" + _TOKEN.pattern, re.VERBOSE)


def score(
    predictions: Sequence[str], references: Sequence[str], language: Language
) -> dict[str, float]:
    """Return every metric by name. `text` has no `valid_syntax`, and empty lists score 0."""
    statistics = compute_sufficient_statistics(predictions, references, language)
    return reduce_statistics(statistics.sum(axis=0), language)


def bootstrap_interval(
    predictions: Sequence[str], references: Sequence[str], language: Language, seed: int = 0
) -> dict[str, tuple[float, float]]:
    """Return the 95% percentile interval of each metric of `score`, over resampled examples."""
    statistics = compute_sufficient_statistics(predictions, references, language)
    return bootstrap_statistics(
        statistics, lambda totals: reduce_statistics(totals, language), seed
    )


def bootstrap_statistics(
    statistics: np.ndarray, reduce_fn: Callable[[np.ndarray], dict[str, float]], seed: int = 0
) -> dict[str, tuple[float, float]]:
    """Return the 95% interval of each score that `reduce_fn` computes from a sum of rows."""
    size, rng = len(statistics), np.random.default_rng(seed)
    draws = [
        reduce_fn(statistics[rng.integers(size, size=size)].sum(axis=0))
        for _ in range(_RESAMPLE_COUNT)
    ]
    return {
        name: tuple(np.percentile([draw[name] for draw in draws], [2.5, 97.5]).tolist())
        for name in draws[0]
    }


def exact_matches(
    predictions: Sequence[str], references: Sequence[str], language: Language
) -> list[bool]:
    """Compare each pair by syntax tree if the reference parses as Python, otherwise by tokens."""
    if len(predictions) != len(references):
        raise LpnError(
            f"there are {len(predictions):,} predictions for {len(references):,} references"
        )
    return [_is_exact(*pair, language) for pair in zip(predictions, references, strict=True)]


def tokenize_for_bleu(code: str) -> list[str]:
    """Split at punctuation and inside camelCase, and map both kinds of quote to one token."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", code.replace("'", '"'))
    return re.findall(r"[A-Za-z0-9_]+|\S", spaced)


def _is_exact(prediction: str, reference: str, language: Language) -> bool:
    if prediction == reference:
        return True
    if language == "python" and (tree := dump_python_ast(reference)):
        return dump_python_ast(prediction) == tree
    return _TOKEN.findall(prediction) == _TOKEN.findall(reference)


def compute_sufficient_statistics(
    predictions: Sequence[str], references: Sequence[str], language: Language
) -> np.ndarray:
    """Return a row of counts for each example. A set of examples is scored from its row sum."""
    from nltk.translate import bleu_score  # Slow to import.

    smoothing = bleu_score.SmoothingFunction().method3
    # Logical forms count `en.block` as one token, as their published scores do.
    split = (_TOKEN if language in ("python", "java") else _DOTTED_TOKEN).findall
    matches = exact_matches(predictions, references, language)
    rows = []
    for prediction, reference, exact in zip(predictions, references, matches, strict=True):
        hypothesis, expected, tokens = (
            tokenize_for_bleu(prediction),
            tokenize_for_bleu(reference),
            split(reference),
        )
        weights = (1 / _BLEU_ORDER,) * min(_BLEU_ORDER, len(expected))
        precisions = [
            bleu_score.modified_precision([expected], hypothesis, n + 1) for n in range(_BLEU_ORDER)
        ]
        rows.append(
            [
                1,
                exact,
                bool(check_syntax(prediction, language)),
                bleu_score.sentence_bleu([expected], hypothesis, weights, smoothing)
                if expected
                else 0,
                sum(a == b for a, b in zip(split(prediction), tokens, strict=False)),
                len(tokens),
                len(hypothesis),
                len(expected),
                *(precision.numerator for precision in precisions),
                *(precision.denominator for precision in precisions),
            ]
        )
    return np.array(rows, dtype=float).reshape(-1, 8 + 2 * _BLEU_ORDER)


def reduce_statistics(totals: np.ndarray, language: Language) -> dict[str, float]:
    """Return the metrics of a sum of rows from `compute_sufficient_statistics`."""
    size, exact, valid, sentence_bleu, aligned, tokens, length, expected_length, *ngrams = totals
    matched, proposed = np.reshape(ngrams, (2, _BLEU_ORDER))
    corpus_bleu = 0.0
    if matched.all():
        log_brevity_penalty = min(0, 1 - expected_length / length)
        corpus_bleu = np.exp(log_brevity_penalty + np.log(matched / proposed).mean())
    size = max(size, 1)
    fractions = {
        "exact_match": exact / size,
        "corpus_bleu": corpus_bleu,
        "sentence_bleu": sentence_bleu / size,
        "token_accuracy": aligned / max(tokens, 1),
    }
    if language != "text":
        fractions["valid_syntax"] = valid / size
    return {name: 100 * float(fraction) for name, fraction in fractions.items()}
