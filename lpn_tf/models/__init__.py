"""Keras models. Every network scores the same lattice, so all share one loss, search and export."""

from lpn_tf import runtime

runtime.start_tensorflow()

from lpn_tf.models.code_generator import CodeGenerator
from lpn_tf.models.lstm import LstmNetwork
from lpn_tf.models.network import Network
from lpn_tf.models.registry import NETWORKS

__all__ = ["NETWORKS", "CodeGenerator", "LstmNetwork", "Network"]
