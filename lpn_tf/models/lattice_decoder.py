"""A network and its lattice, as the `Decoder` that a sampler searches.

A hypothesis is a sequence of symbols, and its probability is the sum over all paths of predictors
that produce it. Paths are thus merged before the beam is pruned, as in section 5.2 of the paper.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from lpn_tf.core.constants import EOS_ID, TARGET_OOV_ID
from lpn_tf.models import lattice
from lpn_tf.models.network import Network
from lpn_tf.preprocessing.postprocessor import ExtraSymbols


class DecoderContext(NamedTuple):
    """What the decoder knows about each record. Every tensor has shape [batch, ...].

    Attributes:
        memory: The network's encoding.
        cells: The copy candidates.
        keys: [batch, extended ids], the key of each symbol.
        extra_symbols: The symbols that only the record has.
        required_ids: [batch, n], the extended ids that a valid output contains, padded with EOS_ID.
    """

    memory: Any
    cells: lattice.CopySearchInputs
    keys: tf.Tensor
    extra_symbols: ExtraSymbols
    required_ids: tf.Tensor


class LatticeDecoder:
    """A `Decoder` over extended ids. `constants` is the result of `network.compute_constants`."""

    def __init__(
        self, network: Network, constants: Any, inspect: Callable, is_viable: Callable
    ) -> None:
        self._network, self._constants = network, constants
        self.inspect, self.is_viable = inspect, is_viable

    def initialize(self, context: DecoderContext) -> tuple:
        batch_size, cell_count = tf.unstack(tf.shape(context.cells.token), 2)
        forward_state = lattice.ForwardState(
            tf.ones([batch_size, 1, 1]), tf.zeros([batch_size, 1, cell_count])
        )
        return forward_state, self._network.initialize_cache(context.memory)

    def predict(self, context: DecoderContext, state: tuple, last_ids: tf.Tensor) -> tuple:
        forward_state, cache = state
        symbol_ids, keys = self.get_network_inputs(context, last_ids)
        # As in training, the start has no key, and so does not match the token of an empty field.
        inputs = symbol_ids, tf.where(tf.equal(last_ids, EOS_ID), 0, keys)
        scores, cache = self._network.decode_step(context.memory, cache, *inputs, self._constants)
        id_count = tf.shape(context.keys)[1]
        probs = lattice.compute_next_symbol_probs(forward_state, scores, context.cells, id_count)
        return probs.total, (probs, cache)

    def update(
        self, context: DecoderContext, pending: tuple, parents: tf.Tensor, ids: tf.Tensor
    ) -> tuple:
        probs, cache = pending
        cache = tf.nest.map_structure(lambda x: tf.gather(x, parents, batch_dims=1), cache)
        return lattice.update_forward_state(probs, context.cells, parents, ids), cache

    def get_network_inputs(self, context: DecoderContext, ids: tf.Tensor) -> tuple:
        """Return the symbol id and the key of each of [batch, ...] extended `ids`."""
        symbol_ids = tf.where(ids < self._network.target_vocabulary_size, ids, TARGET_OOV_ID)
        return symbol_ids, tf.gather(context.keys, ids, batch_dims=1)
