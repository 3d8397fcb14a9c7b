"""From training examples to a vocabulary and augmented features. Row order has no effect."""

from collections.abc import Sequence
from dataclasses import replace

from lpn_tf import runtime
from lpn_tf.core.config import Config
from lpn_tf.core.schema import Example, Schema
from lpn_tf.data.tape import validate_predictors
from lpn_tf.preprocessing.features import ExampleFeatures
from lpn_tf.preprocessing.lexicon import learn_lexicon
from lpn_tf.preprocessing.preprocessor import Preprocessor, ProgressBar, SplitCache, hide_progress
from lpn_tf.preprocessing.record_augmentation import (
    apply_field_dropout,
    perturb_case_and_punctuation,
)
from lpn_tf.preprocessing.vocabulary import Vocabulary
from lpn_tf.preprocessing.vocabulary_builder import build_vocabulary, set_length_limits


@runtime.pause_garbage_collection()
def prepare_training_data(
    examples: Sequence[Example],
    schema: Schema,
    config: Config,
    base: Vocabulary | None = None,
    progress_bar: ProgressBar = hide_progress,
) -> tuple[Vocabulary, list[ExampleFeatures]]:
    """Learn a vocabulary, or extend `base`. Return it, and the features of the examples."""
    validate_predictors(config.predictors)
    perturbed, synthetic = _augment_records(examples, schema, config)
    split_cache: SplitCache = {}
    vocabulary = build_vocabulary(
        perturbed, schema, config, base, synthetic, progress_bar, split_cache
    )
    features = _encode(
        perturbed + synthetic, Preprocessor(schema, vocabulary), config, progress_bar, split_cache
    )
    sizes = len(vocabulary.words) + 1, len(vocabulary.symbols)
    lexicon = learn_lexicon(features, *sizes) if config.lexical else ()
    return replace(set_length_limits(vocabulary, features), lexicon=lexicon), features


@runtime.pause_garbage_collection()
def encode_for_training(
    examples: Sequence[Example],
    preprocessor: Preprocessor,
    config: Config,
    progress_bar: ProgressBar = hide_progress,
) -> list[ExampleFeatures]:
    """Return the features that `prepare_training_data` does, for an existing vocabulary."""
    perturbed, synthetic = _augment_records(examples, preprocessor.schema, config)
    return _encode(perturbed + synthetic, preprocessor, config, progress_bar)


def _augment_records(
    examples: Sequence[Example], schema: Schema, config: Config
) -> tuple[list[Example], list[Example]]:
    perturbed = perturb_case_and_punctuation(sorted(examples), schema, config.retype, config.seed)
    return perturbed, apply_field_dropout(perturbed, schema, config.blanks, config.seed)


def _encode(
    examples: Sequence[Example],
    preprocessor: Preprocessor,
    config: Config,
    progress_bar: ProgressBar,
    split_cache: SplitCache | None = None,
) -> list[ExampleFeatures]:
    keywords = preprocessor.vocabulary.boilerplate if config.keywords else ()
    return preprocessor.encode(progress_bar(examples, "Encoding"), keywords, split_cache)
