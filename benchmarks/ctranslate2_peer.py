"""A CTranslate2 Transformer that has a model's dimensions, and writes that model's outputs.

Speed does not depend on the values of the weights, so they are random. Each output is forced as the
target prefix, which CTranslate2 decodes one step at a time with its whole beam, and a large bias
then ends it. The peer therefore never writes more than we do, as an undertrained one would.
"""

import io
from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np
import sentencepiece
from ctranslate2.specs import TransformerSpec
from ctranslate2.specs.common_spec import EmbeddingsSpec, LayerNormSpec, LinearSpec
from harness import format_source, format_target

from lpn_tf.core.config import Config
from lpn_tf.core.schema import Example, Values, subsample_examples

_END_BIAS = 30.0
_MAX_TOKENIZER_CHARACTERS = 4_000_000


class Peer:
    """Writes a model with `unit_count` byte-pair units, learned from `examples`, to `directory`."""

    def __init__(
        self, examples: Sequence[Example], config: Config, unit_count: int, directory: Path
    ) -> None:
        examples = subsample_examples(examples, _MAX_TOKENIZER_CHARACTERS)
        lines = [format_source(e.values) for e in examples]
        lines += [format_target(e.code) for e in examples]
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=(buffer := io.BytesIO()),
            model_type="bpe",
            vocab_size=unit_count,
            hard_vocab_limit=False,
            byte_fallback=True,
            minloglevel=2,
        )
        self._tokenizer = sentencepiece.SentencePieceProcessor(model_proto=buffer.getvalue())
        self._directory = directory
        spec = _create_spec(config, self._tokenizer.id_to_piece([*range(len(self._tokenizer))]))
        directory.mkdir()
        spec.save(str(directory))

    def encode_output(self, code: str) -> list[str]:
        """Return the units of `code`."""
        return self._tokenizer.encode(format_target(code), out_type=str)

    def load_translator(self, compute_type: str) -> ctranslate2.Translator:
        """Return a translator with one thread."""
        return ctranslate2.Translator(
            str(self._directory), compute_type=compute_type, intra_threads=1
        )

    def translate(
        self,
        translator: ctranslate2.Translator,
        records: Sequence[Values],
        outputs: Sequence[list[str]],
        beam_size: int,
        batch_size: int,
    ) -> list[str]:
        """Tokenize `records`, decode the units `outputs`, and return them as text."""
        results = translator.translate_batch(
            [self._tokenizer.encode(format_source(record), out_type=str) for record in records],
            outputs,
            max_batch_size=batch_size,
            beam_size=beam_size,
            length_penalty=0,  # Then a search ends as soon as its best hypothesis does.
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=max(map(len, outputs)) + 1,
        )
        if [result.hypotheses[0] for result in results] != list(outputs):
            raise RuntimeError("CTranslate2 did not write the forced outputs")
        return [self._tokenizer.decode(result.hypotheses[0]) for result in results]


def _create_spec(config: Config, units: list[str]) -> TransformerSpec:
    assert config.width and config.hidden
    dim, hidden_dim, rng = config.width, config.hidden, np.random.default_rng(0)
    layer_counts = config.encoder_layers, config.decoder_layers
    spec = TransformerSpec.from_config(layer_counts, config.heads)

    def initialize(layer: LinearSpec | EmbeddingsSpec, row_count: int, column_count: int) -> None:
        layer.weight = rng.normal(0, 0.02, (row_count, column_count)).astype(np.float32)

    def initialize_norm(layer: LayerNormSpec) -> None:
        layer.gamma, layer.beta = np.ones(dim, np.float32), np.zeros(dim, np.float32)

    for block in (*spec.encoder.layer, *spec.decoder.layer):
        attentions: list[tuple] = [(block.self_attention, (3, 1))]
        attentions += [(block.attention, (1, 2, 1))] if block in spec.decoder.layer else []
        for attention, multiples in attentions:
            initialize_norm(attention.layer_norm)
            for linear, multiple in zip(attention.linear, multiples, strict=True):
                initialize(linear, multiple * dim, dim)
        initialize_norm(block.ffn.layer_norm)
        initialize(block.ffn.linear_0, hidden_dim, dim)
        initialize(block.ffn.linear_1, dim, hidden_dim)
    for table in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        initialize(table, len(units), dim)
    initialize_norm(spec.encoder.layer_norm)
    initialize_norm(spec.decoder.layer_norm)
    spec.decoder.projection.bias = np.float32(_END_BIAS) * (np.array(units) == "</s>")
    spec.register_source_vocabulary(units)
    spec.register_target_vocabulary(units)
    spec.validate()
    spec.optimize()
    return spec
