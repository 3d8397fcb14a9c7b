import numpy as np
import pytest
import tensorflow as tf

from lpn_tf.models.request_batching import map_batches_in_graph


@pytest.mark.parametrize("record_count", [0, 1, 300])
def test_every_record_gets_its_own_result_from_a_batch_of_similar_ones(record_count):
    lengths = np.random.default_rng(0).choice([0, 10, 4_000], record_count)
    values = tf.reshape(tf.constant(["x" * n for n in lengths], tf.string), [-1, 1])
    batches = []

    def get_lengths(batch):
        batches.append(tf.strings.length(batch[:, 0]).numpy())
        return batches[-1]

    results = map_batches_in_graph(get_lengths, values, 5, tf.fill([record_count], -1))
    assert results.numpy().tolist() == lengths.tolist()
    assert all(np.ptp(batch) <= 10 and 5 * batch.sum() <= 120_000 for batch in batches)
