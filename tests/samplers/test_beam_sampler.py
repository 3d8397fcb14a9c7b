"""The sampler, on a decoder whose probabilities are a table."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from lpn_tf.preprocessing.lexer import get_lexer
from lpn_tf.samplers import BeamSampler, NestingConstraint, SearchInputs, run_cascade
from lpn_tf.samplers.top_k import BLOCK_SIZE, find_top_k

TEXTS = ["", "x", "(", ")"]
EOS_ROW = [1, 0, 0, 0]


class BigramDecoder:
    """Row i holds the probabilities of the id after id i. Id 0 is both the start and the end."""

    def __init__(self, rows, valid_text=None):
        self.probs, self.valid_text = tf.constant(rows, tf.float32), valid_text
        self.shapes = []

    def initialize(self, context):
        return ()

    def predict(self, context, state, last_ids):
        self.shapes.append(tuple(last_ids.shape))
        return tf.gather(self.probs, last_ids), ()

    def update(self, context, pending, parents, ids):
        return ()

    def inspect(self, context, ids):
        texts = tf.strings.reduce_join(tf.gather(TEXTS, ids), axis=2)
        is_valid = tf.strings.regex_full_match(texts, self.valid_text or ".*")
        return tf.reshape(tf.unique(tf.reshape(texts, [-1])).idx, texts.shape), is_valid

    def is_viable(self, context, ids):
        return tf.ones(ids.shape[:2], tf.bool)


def create_inputs(max_length=9, budget=0, batch_size=1):
    return SearchInputs((), tf.fill([batch_size], max_length), tf.fill([batch_size], budget))


def create_constraint():
    lexer = get_lexer("python")
    return NestingConstraint(lexer.compute_effects([t.encode() for t in TEXTS]), lexer.is_final)


def get_texts(results):
    return ["".join(TEXTS[i] for i in ids) for ids in results.ids[0].numpy()]


def search(rows, beam_size, valid_text=None, **options):
    results = BeamSampler(BigramDecoder(rows, valid_text), beam_size, **options)(create_inputs())
    assert results.is_complete.numpy().all()
    return get_texts(results)[0], np.exp(results.log_prob[0, 0])


def test_a_finished_output_is_kept_while_loops_are_more_probable():
    loop = [0.001, 0, 0.5, 0.499]
    assert search([[0.1, 0, 0.45, 0.45], loop, loop, loop], 3) == ("", pytest.approx(0.1))


@pytest.mark.parametrize(("budget", "length"), [(0, 96), (100, 128), (150, 150)])
def test_repetition_stops_a_search_once_it_exceeds_the_source_budget(budget, length):
    decoder = BigramDecoder([[0, 0, 1, 0], EOS_ROW, [0, 0, 0, 1], [0, 0, 1, 0]])
    results = BeamSampler(decoder, 1)(create_inputs(150, budget))
    assert (get_texts(results), results.is_complete[0, 0]) == (["()" * (length // 2)], False)


def test_a_long_sequence_without_repetition_is_not_a_loop():
    ids = np.random.default_rng(0).integers(50, size=(1, 200))
    stopping = BeamSampler(None, 1).stopping
    assert stopping.is_repeating(
        np.concatenate([ids, np.tile(ids[:, :50], 4)])
    ).numpy().tolist() == [False, True]


def test_a_length_reward_does_not_stop_the_search_early():
    rows = [[0.6, 0, 0.4, 0], EOS_ROW, [0, 0, 0, 1], EOS_ROW]
    assert search(rows, 2, length_reward=0.2) == ("", pytest.approx(0.6))
    assert search(rows, 2, length_reward=0.21) == ("()", pytest.approx(0.4))


def test_a_length_reward_does_not_favor_an_infinite_loop():
    rows = [[0.6, 0, 0.4, 0], EOS_ROW, [0, 0, 1, 0], EOS_ROW]
    assert search(rows, 2, length_reward=1.0) == ("", pytest.approx(0.6))


@pytest.mark.parametrize(("min_eos_ratio", "second"), [(0.0, ""), (0.009, ""), (0.011, "(")])
def test_eos_is_masked_where_another_id_is_far_more_probable(min_eos_ratio, second):
    # "(" is less probable than "" only as the product of its two steps.
    decoder = BigramDecoder(
        [[1 / 111, 0, 10 / 111, 100 / 111], EOS_ROW, [0.05, 0, 0.95, 0], EOS_ROW]
    )
    sampler = BeamSampler(decoder, 4, n_best=2, min_eos_ratio=min_eos_ratio)
    assert get_texts(sampler(create_inputs()))[1] == second


def test_the_search_continues_until_it_has_a_valid_output():
    rows = [[0, 0, 1, 0], EOS_ROW, [0.7, 0, 0, 0.3], EOS_ROW]
    assert search(rows, 2) == ("(", pytest.approx(0.7))
    assert search(rows, 2, valid_text=r"\(\)") == ("()", pytest.approx(0.3))


def test_a_constrained_search_equals_enumeration_of_well_nested_outputs():
    rows = np.random.default_rng(0).dirichlet(np.ones(4), 4)
    expected = {}
    for ids in (ids for n in range(5) for ids in itertools.product((1, 2, 3), repeat=n)):
        depths = np.cumsum([0, *({2: 1, 3: -1}.get(i, 0) for i in ids)])
        if depths.min() == depths[-1] == 0:
            steps = itertools.pairwise((0, *ids, 0))
            expected["".join(TEXTS[i] for i in ids)] = sum(np.log(rows[a, b]) for a, b in steps)
    sampler = BeamSampler(BigramDecoder(rows), 200, n_best=200, constraint=create_constraint())
    results = sampler(create_inputs(5))
    columns = get_texts(results), results.log_prob[0].numpy(), results.is_complete[0].numpy()
    actual = {text: p for text, p, is_complete in zip(*columns, strict=True) if is_complete}
    assert actual == pytest.approx(expected, abs=1e-4)


def run_all_stages(decoder, batch_size, **options):
    inputs = create_inputs(batch_size=batch_size)
    return run_cascade(BeamSampler(decoder, 3, **options), inputs, inputs.max_length)


@pytest.mark.parametrize(
    ("eos_prob", "reward", "max_width"), [(0.8, 0.0, 1), (0.7, 0.0, 3), (0.8, 0.1, 3)]
)
def test_the_beam_runs_only_if_the_greedy_output_could_be_beaten(eos_prob, reward, max_width):
    # "x" has the probability 0.4 · eos_prob, and each pruned hypothesis 0.3.
    decoder = BigramDecoder([[0, 0.4, 0.3, 0.3], [eos_prob, 1 - eos_prob, 0, 0], *[EOS_ROW] * 2])
    results = run_all_stages(decoder, 8, length_reward=reward)
    assert max(width for _, width in decoder.shapes) == max_width
    assert (get_texts(results) == ["x"]) == (eos_prob == 0.8)


def test_the_beam_is_only_as_wide_as_its_close_hypotheses():
    decoder = BigramDecoder([[0, 0.99, 0.01, 0], [0, 0, 0.6, 0.4], *[EOS_ROW] * 2])
    assert get_texts(run_all_stages(decoder, 1)) == ["x("]
    assert decoder.shapes == [(1, 1), (1, 1), (1, 2)]


@pytest.mark.parametrize("seed", range(12))
def test_skipping_the_greedy_stage_changes_no_result(seed):
    decoder = BigramDecoder(np.random.default_rng(seed).dirichlet([0.4] * 4, 4))
    single, batch = (run_all_stages(decoder, n, length_reward=seed % 2 / 8) for n in (1, 8))
    assert get_texts(single) == get_texts(batch)
    assert single.log_prob[0].numpy() == pytest.approx(batch.log_prob[0].numpy(), abs=1e-5)


@pytest.mark.parametrize("k", [1, 2, 7])
def test_the_two_level_top_k_equals_a_sort(k):
    values = np.random.default_rng(k).random((20, 7 * BLOCK_SIZE), np.float32)
    values[0, :k] += 1  # All of the largest values are in one block.
    top_values, indices = find_top_k(values.reshape(20, 7, BLOCK_SIZE), tf.constant(k))
    np.testing.assert_array_equal(indices, np.argsort(-values)[:, :k])
    np.testing.assert_array_equal(top_values, -np.sort(-values)[:, :k])


def test_the_fallback_leaves_a_loop_and_reports_the_true_probability():
    decoder = BigramDecoder(
        [[0, 0, 1, 0], [0, 0.6, 0.399, 0.001], [0, 0.6, 0.4, 0], [0.5, 0, 0, 0.5]]
    )
    sampler = BeamSampler(decoder, 2, constraint=create_constraint())
    assert not run_cascade(sampler, create_inputs(16)).is_complete[0, 0]
    results = run_cascade(sampler, create_inputs(16), fallback_length=tf.constant([16]))
    assert results.is_valid[0, 0] and results.is_strict[0, 0]
    (text,) = get_texts(results)
    assert text.count("(") == text.count(")") > 0
    steps = itertools.pairwise((0, *map(TEXTS.index, text), 0))
    assert results.log_prob[0, 0].numpy() == pytest.approx(
        sum(np.log(decoder.probs[a, b]) for a, b in steps), abs=1e-4
    )


def test_a_strict_search_keeps_an_improbable_end_in_case_it_finds_no_other():
    loop = [0, 0, 0.5, 0.5]
    decoder = BigramDecoder([[0, 1, 0, 0], [1e-4, 0, 0.4999, 0.5], loop, loop])
    for is_strict in (False, True):
        results = BeamSampler(decoder, 2, is_strict=is_strict)(create_inputs())
        assert (get_texts(results) == ["x"]) == is_strict


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize(("second_prob", "expected"), [(0.1, ["x", "("]), (0.01, ["x"])])
def test_a_reranked_search_returns_the_close_outputs(second_prob, expected, batch_size):
    decoder = BigramDecoder([[0, 1 - second_prob, second_prob, 0], *[EOS_ROW] * 3])
    inputs = create_inputs(batch_size=batch_size)
    results = run_cascade(BeamSampler(decoder, 3), inputs, inputs.max_length, is_reranked=True)
    assert list(itertools.compress(get_texts(results), results.is_complete[0].numpy())) == expected
