"""Keras layers. Each works alone, supports mixed precision, and survives `model.save`."""

from lpn_tf import runtime

runtime.start_tensorflow()

from lpn_tf.layers.attention import StructuredAttention
from lpn_tf.layers.dropout import PooledDropout, TokenDropout
from lpn_tf.layers.fields import FieldEncoder
from lpn_tf.layers.history import HistoryGates
from lpn_tf.layers.predictors import CopySingular, CopyText, Generate, SelectPredictor
from lpn_tf.layers.recurrent import BiLSTM
from lpn_tf.layers.transformer import TransformerBlock
from lpn_tf.layers.words import C2W, WordLookup

__all__ = [
    "C2W",
    "BiLSTM",
    "CopySingular",
    "CopyText",
    "FieldEncoder",
    "Generate",
    "HistoryGates",
    "PooledDropout",
    "SelectPredictor",
    "StructuredAttention",
    "TokenDropout",
    "TransformerBlock",
    "WordLookup",
]
