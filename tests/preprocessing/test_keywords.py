import random

from lpn_tf import Config
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.schema import Example, Field, Schema
from lpn_tf.preprocessing.keywords import find_keywords
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.preprocessing.vocabulary_builder import build_vocabulary

SCHEMA = Schema((Field("question", "text"),))
PARAPHRASES = {
    "largest": "largest",
    "biggest": "largest",
    "smallest": "smallest",
    "tiny": "smallest",
}


def generate_examples():
    """An operator that is paraphrased, one of three tables that never is, and a new name."""
    rng = random.Random(0)
    for _ in range(120):
        word, table = rng.choice(list(PARAPHRASES)), rng.choice(["city", "lake", "hill"])
        name = "".join(rng.choices("bcdfgh", k=7))
        code = f"ask({PARAPHRASES[word]}, rows({table}), near({name}))"
        yield Example((f"the {word} {table} by {name}",), code)


def test_only_paraphrased_words_of_a_closed_set_are_keywords():
    assert find_keywords(list(generate_examples())) == {b"largest", b"smallest"}


def test_a_context_that_takes_new_words_has_no_keywords():
    novel = [Example((f"the {c * 5} one",), f"ask({c * 5})") for c in "abcdefgh"]
    assert not find_keywords([*generate_examples(), *novel])


def test_training_excludes_the_copies_of_keywords_but_scoring_does_not():
    config = resolve_defaults(Config(keywords=True, compression=0), list(generate_examples()))
    vocabulary = build_vocabulary(list(generate_examples()), SCHEMA, config)
    preprocessor = Preprocessor(SCHEMA, vocabulary)
    example = Example(("the largest lake by ely",), "ask(largest, rows(lake), near(ely))")

    def get_copied_symbols(*keywords):
        (encoded,) = preprocessor.encode([example], *keywords)
        return {encoded.symbols[step] for step in encoded.copies[:, 0]}

    assert get_copied_symbols(vocabulary.boilerplate) == {b"lake", b"ely"}
    assert get_copied_symbols() == {b"largest", b"lake", b"ely"}
