"""`CodeGenerator`: the Keras model that maps records to code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from lpn_tf import zoo
from lpn_tf.core import migrations, storage
from lpn_tf.core.config import Config, validate_count
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Output
from lpn_tf.core.presets import load_config
from lpn_tf.core.schema import MAX_CODE_BYTES, Example, InvalidRecord, Schema, Values
from lpn_tf.data import sources
from lpn_tf.data.tape import validate_predictors
from lpn_tf.data.word_vectors import read_word_vectors
from lpn_tf.layers.utils import Tensor, register_serializable
from lpn_tf.models.batch_runner import BatchRunner
from lpn_tf.models.registry import NETWORKS, build_network, build_reverse_model
from lpn_tf.models.sharded_model import ShardedModel
from lpn_tf.preprocessing.batching import InputPipeline, get_shard_spec
from lpn_tf.preprocessing.features import Batch, SourceFeatures, TargetFeatures
from lpn_tf.preprocessing.lexicon import compute_lexical_log_probs
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.preprocessing.training_data import encode_for_training, prepare_training_data
from lpn_tf.preprocessing.vocabulary import Vocabulary


class ModelSpec(NamedTuple):
    """Everything but the weights that defines a model: the contents of `model.json`."""

    config: Config
    schema: Schema
    vocabulary: Vocabulary

    def to_dict(self) -> dict[str, Any]:
        """Return JSON data."""
        tables = {"config": asdict(self.config), "schema": asdict(self.schema)}
        return tables | {"vocabulary": self.vocabulary.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], source: Path | str) -> Self:
        """The inverse of `to_dict`. Errors name the file `source`."""
        with storage.wrap_read_errors(source):
            config, schema = Config().override(data["config"]), Schema.from_dict(data["schema"])
            if config.system not in NETWORKS:
                raise LpnError(f"{source} has system={config.system!r}, which has no network")
            vocabulary = Vocabulary.from_dict(data["vocabulary"])
            vocabulary.validate(len(schema.fields))
        try:
            validate_predictors(vocabulary.predictor_field_mask)
        except LpnError as error:
            raise LpnError(f"{source} needs a predictor that is not registered: {error}") from None
        return cls(config, schema, vocabulary)


@register_serializable
class CodeGenerator(ShardedModel):
    """A network with its vocabulary, which trains with `fit` and generates code from records.

        model = CodeGenerator.from_examples(rows)
        model.compile(optimizer="adam")
        model.fit(model.create_dataset(rows), epochs=3)
        outputs = model.generate(records)

    Rows and records are mappings, a DataFrame, a `tf.data.Dataset` of mappings, or a file's path.

    Attributes:
        preprocessor: Converts examples to tensors.
        network: The `Network`.
        reverse_model: The neural reranker, or None.
        calibration: The slope and intercept that map log-odds to `confidence`.
        length_reward: The score that each symbol adds when outputs are ranked.
    """

    def __init__(
        self, config: Config, schema: Schema, vocabulary: Vocabulary, **kwargs: Any
    ) -> None:
        super().__init__(get_shard_spec(vocabulary.predictor_count), **kwargs)
        self.config, self.schema, self.vocabulary = config, schema, vocabulary
        self.preprocessor = Preprocessor(schema, vocabulary)
        arguments = config, schema, vocabulary, self.dtype_policy
        self.network = build_network(*arguments)
        self.reverse_model = build_reverse_model(*arguments) if config.reverse else None
        self.calibration, self.length_reward = (
            keras.Variable(np.array(value, np.float32), trainable=False, autocast=False, name=name)
            for name, value in (
                ("calibration", [1, 0]),
                ("length_reward", config.length_reward or 0),
            )
        )
        self.runner = BatchRunner(self)
        self.built = True

    @classmethod
    def from_examples(
        cls,
        rows: sources.Data,
        config: str | Path | Config = "lpn-plus",
        settings: Mapping[str, Any] | None = None,
        **data_options: Any,
    ) -> Self:
        """Return a model with new weights, whose fields and vocabulary are learned from `rows`.

        Args:
            rows: The training examples, each with its fields and its `code`.
            config: A preset's name, a file of settings, or a `Config`.
            settings: Changes to the config.
            data_options: `target`, `language` and the other data options of `lpn_tf.train`.
        """
        corpus = sources.load_corpus(rows, None, None, dev_fraction=0, **data_options)
        resolved = resolve_defaults(
            load_config(config).override(settings or {}), corpus.splits["train"]
        )
        if resolved.system not in NETWORKS:
            raise LpnError(f"system={resolved.system!r} has no network; use `lpn_tf.train`")
        vocabulary, _ = prepare_training_data(corpus.splits["train"], corpus.schema, resolved)
        model = cls(resolved, corpus.schema, vocabulary)
        model.load_word_vectors()
        return model

    @classmethod
    def from_preset(cls, preset: str | Path, **kwargs: Any) -> Self:
        """Return a trained model, given a name of the zoo or a run directory."""
        directory = zoo.resolve_model_directory(preset)
        path, weights_path = directory / storage.MODEL_CONFIG_FILE, directory / storage.WEIGHTS_FILE
        model = cls(*ModelSpec.from_dict(storage.read_json(path), path), **kwargs)
        model.set_named_weights(storage.read_arrays(weights_path), weights_path)
        return model

    def save_to_preset(self, directory: str | Path) -> None:
        """Write a new directory that `from_preset`, `lpn_tf.load` and every command can open."""
        directory = Path(directory)
        if directory.exists() and (directory.is_file() or any(directory.iterdir())):
            raise LpnError(f"{directory} already exists; choose a new or empty directory")
        directory.mkdir(parents=True, exist_ok=True)
        storage.write_arrays(directory / storage.WEIGHTS_FILE, self.get_named_weights())
        storage.write_json(directory / storage.MODEL_CONFIG_FILE, self.get_spec().to_dict())

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        """Return the network's segment log-probabilities, [batch, steps, max_segment_length]."""
        if self.reverse_model and training:
            self.add_loss(-keras.ops.mean(self.reverse_model(batch.source, batch.target)))
        return self.network(batch)

    def compute_reverse_log_probs(self, source: SourceFeatures, target: TargetFeatures) -> Tensor:
        """Return log P(source | target), [batch, 2], by the neural and the lexical reverse model.

        The column of a model that is absent is zero.
        """
        neural = lexical = tf.zeros(tf.shape(target.mask)[:1])
        if self.reverse_model:
            neural = self.reverse_model(source, target)
        if lexicon := self.vocabulary.lexicon:
            symbol_count = len(self.vocabulary.symbols)
            lexical = compute_lexical_log_probs(lexicon, symbol_count, source, target)
        return tf.stack([neural, lexical], 1)

    def create_dataset(self, rows: sources.Data, *, training: bool = True) -> tf.data.Dataset:
        """Return batches for `fit`. Without `training`, they are not shuffled or augmented."""
        examples = sources.read_examples(rows, self.schema)
        if not training:
            features = self.preprocessor.encode(examples)
            return InputPipeline(features, self.config).create_evaluation_dataset()
        features = encode_for_training(examples, self.preprocessor, self.config)
        return InputPipeline(features, self.config).create_epochs()

    def generate(
        self, records: sources.Data, *, beam: int | None = None, n_best: int = 1
    ) -> list[Output]:
        """Return an output for each record. All but the best of `n_best` are its `alternatives`."""
        beam = self.config.beam if beam is None else validate_count("beam", beam)
        rows = list(sources.read_records(records, self.schema))
        valid_rows = [row for row in rows if not isinstance(row, InvalidRecord)]
        candidates = self.generate_candidates(valid_rows, beam, validate_count("n_best", n_best))
        outputs = (replace(best, alternatives=tuple(others)) for best, *others in candidates)
        return [
            Output.from_error(r.error) if isinstance(r, InvalidRecord) else next(outputs)
            for r in rows
        ]

    def generate_candidates(
        self, records: Sequence[Values], beam: int, n_best: int, max_length: int = MAX_CODE_BYTES
    ) -> list[list[Output]]:
        """Return from 1 to `n_best` outputs for each row of `schema.values`, best first."""
        return self.runner.generate(records, beam, n_best, max_length)

    def score_examples(self, examples: Sequence[Example]) -> list[float]:
        """Return log P(code | record) of each example."""
        return self.runner.score(self.preprocessor.encode(examples))

    def get_spec(self) -> ModelSpec:
        """Return the model's config, schema and vocabulary."""
        return ModelSpec(self.config, self.schema, self.vocabulary)

    def get_named_weights(self) -> dict[str, np.ndarray]:
        """Return the weights by path, as `weights.npz` stores them."""
        return {weight.path: weight.numpy() for weight in self.weights}

    def set_named_weights(
        self, arrays: Mapping[str, np.ndarray], source: Path | str = "arrays"
    ) -> None:
        """The inverse of `get_named_weights`. Errors name the file `source`."""
        assign_variables({weight.path: weight for weight in self.weights}, arrays, source)

    def load_word_vectors(self) -> None:
        """Read the frozen vectors of a new model from `config.word_vectors`, if that is set."""
        if source := self.config.word_vectors:
            self.network.pretrained_embedding.vectors.assign(read_word_vectors(source))

    def get_persistent_weights(self) -> list[keras.Variable]:
        """Return the trainable weights and the frozen word vectors."""
        return self.trainable_weights + self.network.non_trainable_weights

    def load_weights_with_vocabulary_resize(self, base: CodeGenerator) -> None:
        """Copy the persistent weights of a model whose vocabulary is a prefix of this one's.

        Either model may lack the reverse model.
        """
        base_arrays = base.get_named_weights()
        for weight in self.get_persistent_weights():
            if (base_array := base_arrays.get(weight.path)) is not None:
                array = weight.numpy()
                array[tuple(map(slice, base_array.shape))] = base_array
                weight.assign(array)

    def get_config(self) -> dict[str, Any]:
        spec = json.dumps({"format": migrations.FORMAT, **self.get_spec().to_dict()})
        dtype = keras.dtype_policies.serialize(self.dtype_policy)
        return {"name": self.name, "dtype": dtype, "spec": spec}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        kwargs, source = dict(config), "the model's config"
        data = storage.parse_json(kwargs.pop("spec"), source)
        return cls(*ModelSpec.from_dict(data, source), **kwargs)


def assign_variables(
    variables: Mapping[str, keras.Variable], arrays: Mapping[str, np.ndarray], source: Path | str
) -> None:
    """Assign to each of `variables` the array of the same name, which was read from `source`."""
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise LpnError(
                f"{source} is damaged: expected array {name!r} of shape {variable.shape}"
            )
        variable.assign(arrays[name].astype(variable.dtype))
