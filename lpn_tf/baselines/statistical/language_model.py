"""A 4-gram language model with interpolated Kneser-Ney smoothing."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from math import log

from nltk.lm import AbsoluteDiscountingInterpolated, Vocabulary
from nltk.util import ngrams

from lpn_tf.baselines.statistical.words import Words

CONTEXT_LENGTH = 3
START, END = ("<s>",) * CONTEXT_LENGTH, ("</s>",)
DISCOUNT = 0.75


class LanguageModel:
    """Scores word sequences. Words that occur once in training represent all unknown words.

    Kneser-Ney is absolute discounting in which a lower order counts the distinct words that
    precede each n-gram. NLTK's own class finds those counts again for every query.
    """

    def __init__(self, sentences: Sequence[Words]) -> None:
        padded = [START + words + END for words in sentences]
        # A word seen once is added, so that the unknown word has a probability in any corpus.
        padded.append((*START, "<new>", *END))
        vocabulary = Vocabulary(Counter(chain(*padded)), unk_cutoff=2)
        orders = [
            [g for words in padded for g in ngrams(vocabulary.lookup(words), CONTEXT_LENGTH + 1)]
        ]
        for _ in range(CONTEXT_LENGTH):
            orders.append([gram[1:] for gram in dict.fromkeys(orders[-1])])
        self._model = AbsoluteDiscountingInterpolated(
            CONTEXT_LENGTH + 1, DISCOUNT, vocabulary=vocabulary
        )
        self._model.counts.update(orders)
        self._known_words = frozenset(vocabulary)
        self._contexts = {(), *(gram[:-1] for gram in chain(*orders))}
        self._score_word_cached = lru_cache(2**18)(self._score_word)
        self.score_boundary = lru_cache(2**18)(self._score_boundary)

    def score(self, words: Words, prefix: Words = ()) -> float:
        """Return log P(words | prefix). With fewer than three prefix words, it is an estimate."""
        text = tuple(word if word in self._known_words else "<UNK>" for word in prefix + words)
        total = 0.0
        for end in range(len(prefix), len(text)):
            context = text[max(end - CONTEXT_LENGTH, 0) : end]
            while context not in self._contexts:
                context = context[1:]
            total += self._score_word_cached(text[end], context)
        return total

    def _score_word(self, word: str, context: Words) -> float:
        return log(self._model.unmasked_score(word, context))

    def _score_boundary(self, tail: Words, head: Words) -> float:
        """Return the score change from joining text that ends in `tail` to `head`."""
        return self.score(head, tail) - self.score(head)
