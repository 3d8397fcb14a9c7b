"""The tensors that a network reads, for one example and for a padded batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lpn_tf.core.constants import EOS_ID

SHAPE_RADICES = (6, 3, 3, 2, 3)
"""The number of values of each digit of `SourceFeatures.shape_id`."""
ID_COLUMN, KEY_COLUMN = 0, 1
"""The columns that `ExampleFeatures.source` and `target` share."""


class SourceFeatures(NamedTuple):
    """Records as tokens. Tensors have shape [batch, tokens].

    Attributes:
        text: The token.
        word_id: Its vocabulary id.
        key: A hash of the token that ignores case.
        field_id: 1 + the index of its field, or 0 for padding.
        position: Its index within the field.
        shape_id: A number in the mixed radix SHAPE_RADICES. Its digits give the token's class of
            characters, the whitespace before and after it, whether it is quoted, and whether it
            repeats a token of its own field or of an earlier one.
    """

    text: tf.Tensor
    word_id: tf.Tensor
    key: tf.Tensor
    field_id: tf.Tensor
    position: tf.Tensor
    shape_id: tf.Tensor


class TargetFeatures(NamedTuple):
    """Code as symbols, the last of which is EOS_ID. Tensors have shape [batch, steps].

    Attributes:
        symbol_id: The symbol's id, or TARGET_OOV_ID if it can only be copied.
        key: The hash that it shares with the record's tokens of the same spelling.
        mask: False for padding.
    """

    symbol_id: tf.Tensor
    key: tf.Tensor
    mask: tf.Tensor


class CopyFeatures(NamedTuple):
    """Every way in which a predictor can copy part of the code. Tensors have shape [copies].

    There is one entry for each symbol of each copy, and the entries of a copy are consecutive.

    Attributes:
        row: The index of the example.
        step: The step at which the copy starts.
        offset: The number of its symbols before this one.
        predictor: The index of its predictor.
        first_token: The token at which it starts.
        token: The token that this symbol comes from.
        stop_rule: The `StopRule` after this symbol.
    """

    row: tf.Tensor
    step: tf.Tensor
    offset: tf.Tensor
    predictor: tf.Tensor
    first_token: tf.Tensor
    token: tf.Tensor
    stop_rule: tf.Tensor


class Batch(NamedTuple):
    """A network's input. `start_mask[b, i, p]` is True if predictor p can start at token i."""

    source: SourceFeatures
    start_mask: tf.Tensor
    target: TargetFeatures
    copies: CopyFeatures


class ExampleFeatures(NamedTuple):
    """One example in compact form. Its arrays are the rows of a `Batch`'s tensors."""

    tokens: tuple[bytes, ...]
    source: np.ndarray  # [tokens, 5]: SourceFeatures without `text`
    packed_start_mask: bytes  # [tokens, predictors], one bit each
    predictor_count: int
    symbols: tuple[bytes, ...]
    target: np.ndarray  # [steps, 2]: symbol_id and key
    copies: np.ndarray  # [copies, 6]: CopyFeatures without `row`


def get_batch_spec(predictor_count: int) -> Batch:
    """Return the dtypes and shapes of what `collate` returns."""
    strings, integers, flags = (tf.TensorSpec([None, None], t) for t in (tf.string, tf.int32, bool))
    return Batch(
        SourceFeatures(strings, *[integers] * 5),
        tf.TensorSpec([None, None, predictor_count], tf.bool),
        TargetFeatures(integers, integers, flags),
        CopyFeatures(*[tf.TensorSpec([None], tf.int32)] * 7),
    )


def collate(examples: Sequence[ExampleFeatures]) -> Batch:
    """Pad examples into a batch of NumPy arrays."""
    target = _pad([example.target for example in examples], EOS_ID)
    lengths = np.array([len(example.target) for example in examples])
    copies = np.concatenate([example.copies for example in examples]).astype(np.int32)
    rows = np.repeat(np.arange(len(examples), dtype=np.int32), [len(e.copies) for e in examples])
    return Batch(
        SourceFeatures(
            _pad([np.array(example.tokens, object) for example in examples], b""),
            *np.moveaxis(_pad([example.source for example in examples], 0), -1, 0),
        ),
        _pad(list(map(_unpack_start_mask, examples)), False),
        TargetFeatures(target[..., 0], target[..., 1], np.arange(lengths.max()) < lengths[:, None]),
        CopyFeatures(rows, *copies.T),
    )


def _unpack_start_mask(example: ExampleFeatures) -> np.ndarray:
    bit_count = len(example.tokens) * example.predictor_count
    bits = np.unpackbits(np.frombuffer(example.packed_start_mask, np.uint8), count=bit_count)
    return bits.reshape(-1, example.predictor_count).astype(bool)


def _pad(arrays: Sequence[np.ndarray], fill_value: object) -> np.ndarray:
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    padded = np.full(shape, fill_value, arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded
