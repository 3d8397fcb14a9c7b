import numpy as np
import pytest
from helpers import FLAG_SCHEMA, SMALL_SETTINGS, create_flag_examples

from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.presets import PRESETS
from lpn_tf.core.schema import Example
from lpn_tf.preprocessing import preprocessor
from lpn_tf.preprocessing.training_data import encode_for_training, prepare_training_data


@pytest.mark.parametrize("preset", ["lpn-plus", "lpn", "history-gates"])
def test_background_tokenization_and_cached_splits_do_not_change_the_features(preset, monkeypatch):
    examples = create_flag_examples(40, seed=0)
    escaped = Example(('a "b"', *examples[0].values[1:]), 'a_b = Flag("a \\"b\\"", 1)')
    examples += [escaped, escaped, examples[0]._replace(code="")]
    config = resolve_defaults(PRESETS[preset].override(SMALL_SETTINGS), examples)
    with monkeypatch.context() as patch:
        patch.setattr(preprocessor, "_BATCH_SIZE", 16)
        patch.setattr(preprocessor, "_MAX_EAGER_EXAMPLES", 0)
        vocabulary, features = prepare_training_data(examples, FLAG_SCHEMA, config)
    expected = encode_for_training(
        examples, preprocessor.Preprocessor(FLAG_SCHEMA, vocabulary), config
    )
    np.testing.assert_equal(list(map(tuple, features)), list(map(tuple, expected)))
