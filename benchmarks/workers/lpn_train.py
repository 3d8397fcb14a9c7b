"""Times our training steps, with their input pipeline."""

import tempfile
import time
from pathlib import Path

from timing import JOB, measure_throughput, print_result

from lpn_tf import runtime
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.presets import load_config
from lpn_tf.data.sources import load_corpus
from lpn_tf.training.run_directory import RunDirectory


def main() -> None:
    runtime.start_tensorflow()
    from lpn_tf.preprocessing.batching import InputPipeline
    from lpn_tf.training.optimizers import build_optimizer
    from lpn_tf.training.trainer import build_model

    start_time = time.perf_counter()
    corpus = load_corpus(JOB["dataset"], None, None)
    config = resolve_defaults(load_config(JOB["config"]), corpus.splits["train"])
    with (
        tempfile.TemporaryDirectory() as directory,
        RunDirectory(Path(directory), corpus, config, quiet=True) as run,
    ):
        model, features = build_model(run)
    iterator = iter(InputPipeline(features, config).create_stream(0, range(config.shards)))
    prepare_seconds = time.perf_counter() - start_time
    model.compile(build_optimizer(config.override({"learning_rate": 2e-4})))
    model.make_train_function()
    train_function = model.train_function
    assert train_function
    example_count = 0.0

    def run_step() -> float:
        nonlocal example_count
        previous, example_count = example_count, float(train_function(iterator)["examples"])
        return example_count - previous

    print_result(
        examples_per_second=measure_throughput(run_step, JOB["seconds"]),
        prepare_ms_per_example=1000 * prepare_seconds / len(corpus.splits["train"]),
        parameters=model.network.count_params(),
    )


main()
