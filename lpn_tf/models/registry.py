"""The network class of each `system`, and its arguments for a config and a vocabulary."""

from typing import Any

from lpn_tf.core.config import Config
from lpn_tf.core.schema import Schema
from lpn_tf.models.attention_copy import AttentionCopyNetwork
from lpn_tf.models.network import Network
from lpn_tf.models.recurrent import RecurrentNetwork
from lpn_tf.models.reverse import ReverseModel
from lpn_tf.models.transformer import TransformerNetwork
from lpn_tf.preprocessing.vocabulary import Vocabulary

NETWORKS: dict[str, type[Network]] = {
    "transformer": TransformerNetwork,
    "recurrent": RecurrentNetwork,
    "attention-copy": AttentionCopyNetwork,
}


def build_network(config: Config, schema: Schema, vocabulary: Vocabulary, dtype: Any) -> Network:
    """Return the built network of `config.system`, with new weights."""
    lstm_arguments = {
        "embedding_dim": config.embedding,
        "singleton_ids": list(vocabulary.singleton_ids),
    }
    system_arguments: dict[str, dict[str, Any]] = {
        "transformer": {
            "num_encoder_layers": config.encoder_layers,
            "num_decoder_layers": config.decoder_layers,
            "num_heads": config.heads,
            "pretrained_words": vocabulary.pretrained_words,
        },
        "attention-copy": lstm_arguments,
        "recurrent": {
            **lstm_arguments,
            "use_c2w": config.c2w,
            "use_attention": config.attention,
            "use_copy": config.copy,
            "use_initial_context": config.first_context,
        },
    }
    has_history = config.history != "none" and vocabulary.words
    network = NETWORKS[config.system](
        **_get_shared_arguments(config, vocabulary),
        **system_arguments.get(config.system, {}),
        field_kinds=[field.kind for field in schema.fields],
        predictor_count=vocabulary.predictor_count,
        suppressed_symbol_ids=vocabulary.suppressed_symbol_ids,
        history_function=config.history if has_history else None,
        history_word_ids=vocabulary.history_word_ids if has_history else [],
        dtype=dtype,
        name="network",
    )
    network.build()
    return network


def build_reverse_model(
    config: Config, schema: Schema, vocabulary: Vocabulary, dtype: Any
) -> ReverseModel:
    """Return a built reverse model with new weights."""
    model = ReverseModel(
        **_get_shared_arguments(config, vocabulary),
        field_count=len(schema.fields),
        num_encoder_layers=config.encoder_layers,
        num_heads=config.heads,
        dtype=dtype,
        name="reverse",
    )
    model.build()
    return model


def _get_shared_arguments(config: Config, vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "source_vocabulary_size": len(vocabulary.words) + 1,
        "target_vocabulary_size": len(vocabulary.symbols),
        "hidden_dim": config.width,
        "intermediate_dim": config.hidden,
        "dropout": config.dropout or 0.0,
        "input_dropout": config.input_dropout or 0.0,
    }
