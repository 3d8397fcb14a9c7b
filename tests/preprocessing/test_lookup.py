import tensorflow as tf

from lpn_tf.preprocessing.lookup import ConstantTable


def test_a_table_equals_a_dictionary():
    entries = {b"": 7, b"\xff": 8, b"a\0": 9} | {b"%d" % i: i for i in range(500)}
    keys = [
        [b"", b"\xff", b"a\0", b"a"],
        *([b"%d" % (i + j) for j in range(4)] for i in range(999)),
    ]
    ids = ConstantTable(entries, -1).lookup(tf.constant(keys))
    assert ids.numpy().tolist() == [[entries.get(key, -1) for key in row] for row in keys]


def test_an_empty_table_returns_the_default():
    assert ConstantTable({}, 3).lookup(tf.constant(["", "x"])).numpy().tolist() == [3, 3]
