"""A trained model and its operations. TensorFlow is imported only when one requires it."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from lpn_tf import runtime, zoo
from lpn_tf.baselines import BASELINES, Baseline, get_baseline_class
from lpn_tf.core import storage
from lpn_tf.core.config import Config, validate_count
from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.outputs import CheckResult, Explanation, Output
from lpn_tf.core.schema import Example, InvalidRecord, Schema, Values
from lpn_tf.data import sources
from lpn_tf.data.readers.row import FilePath
from lpn_tf.inference import checks
from lpn_tf.inference.project import Project

if TYPE_CHECKING:
    from lpn_tf.inference.evaluation import Evaluation
    from lpn_tf.inference.explanation import Explainer
    from lpn_tf.inference.frozen_graph import FrozenGraph
    from lpn_tf.models.code_generator import CodeGenerator

Record = Mapping[str, Any]

_BUFFER_SIZE = 1_024
"""The number of records that are held in memory, and sorted into batches, at a time."""


class SearchOptions(TypedDict, total=False):
    """The keyword arguments that `generate`, `stream` and `evaluate` share.

    Attributes:
        beam: The beam size, if not the model's own. It is raised to `n_best` if necessary.
        n_best: The number of outputs for each record. All but the first are `alternatives`.
        check: A command, or a function of the record and the code, that selects the output.
        candidates: The maximum number of candidates to check for each record.
        check_timeout: The seconds that a check command may take for one candidate.
        project: A source tree that must define the names in the code, and supplies its imports.
    """

    beam: int | None
    n_best: int
    check: checks.Check | None
    candidates: int | None
    check_timeout: float
    project: FilePath | Project | None


class Model:
    """A model in a directory that `train` wrote.

    Attributes:
        directory: The run or zoo directory.
        config: Its settings.
        schema: Its fields and language.
    """

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        path = self.directory / storage.MODEL_CONFIG_FILE
        if resume_hint := _get_resume_hint(self.directory):
            message = f"{self.directory} has not finished training"
            if not path.exists():
                raise LpnError(f"{message}, and has no {path.name} yet; {resume_hint}")
            warnings.warn(f"{message}; {resume_hint}", LpnWarning, stacklevel=3)
        self._model_config = storage.read_json(path)
        with storage.wrap_read_errors(path):
            self.config = Config().override(self._model_config["config"])
            self.schema = Schema.from_dict(self._model_config["schema"])

    def generate(
        self,
        records: sources.Data,
        *,
        encoding: str | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Output]:
        """Return an output for each record, in order. That of an invalid record has an `error`.

        Args:
            records: Mappings from field names, in any case, to values; a DataFrame; a
                `tf.data.Dataset`; or the path of a file.
            encoding: The encoding of a text file, if it is not UTF-8.
            options: See `SearchOptions`.
        """
        values = sources.read_records(records, self.schema, encoding=encoding)
        return list(self.stream(values, **options))

    def stream(
        self, values: Iterable[Values | InvalidRecord], **options: Unpack[SearchOptions]
    ) -> Iterator[Output]:
        """Yield an output for each row of `schema.values` or `read_records`, lazily."""
        project = options["project"] = self._open_project(options.get("project"))
        for output in self._search(values, **options):
            yield _add_imports(output, project) if project else output

    def score(self, pairs: sources.Data, *, encoding: str | None = None) -> list[float]:
        """Return log P(code | record) for records that also have their `code`."""
        examples = sources.stream_examples(pairs, self.schema, encoding=encoding)
        return list(self.stream_scores(examples))

    def stream_scores(self, examples: Iterable[Example]) -> Iterator[float]:
        """Yield the `score` of any number of examples, in constant memory."""
        for batch in batched(examples, _BUFFER_SIZE, strict=False):
            yield from self.generator.score_examples(list(batch))

    def explain(
        self, records: sources.Data, *, beam: int | None = None, encoding: str | None = None
    ) -> list[Explanation]:
        """Return the code for each record, with the source of each span."""
        values = sources.read_records(records, self.schema, encoding=encoding)
        return list(self.stream_explanations(values, beam=beam))

    def stream_explanations(
        self, values: Iterable[Values | InvalidRecord], *, beam: int | None = None
    ) -> Iterator[Explanation]:
        """Yield an explanation for each row. That of an output with an `error` has no spans."""
        for batch in batched(values, _BUFFER_SIZE, strict=False):
            for row, output in zip(batch, self.stream(batch, beam=beam), strict=True):
                if isinstance(row, InvalidRecord):
                    yield Explanation({}, output, (), (), (), [])
                elif output.error:
                    record = dict(zip(self.schema.names, row, strict=True))
                    yield Explanation(record, output, (), (), (), [])
                else:
                    yield self.explainer(row, output)

    def evaluate(
        self,
        data: sources.Data,
        split: str = "test",
        *,
        manual_dir: Path | None = None,
        target_file: FilePath | None = None,
        encoding: str | None = None,
        skip_invalid: bool = False,
        **options: Unpack[SearchOptions],
    ) -> Evaluation:
        """Score the model on a split of a named dataset, or on all rows of other `data`."""
        from lpn_tf.inference.evaluation import Evaluation

        examples = sources.load_split(
            data,
            split,
            self.schema,
            manual_dir,
            target_file=target_file,
            encoding=encoding,
            skip_invalid=skip_invalid,
        )
        # The references do not have the imports that `stream` adds for a project.
        outputs = list(self._search((example.values for example in examples), **options))
        return Evaluation(self.schema, examples, outputs)

    def export(self, directory: str | Path, *, beam: int | None = None) -> Path:
        """Write the next version of a SavedModel under `directory`, and return its path."""
        beam, generator = self._resolve_beam(beam), self.generator
        from lpn_tf.inference.export import export

        return export(generator, Path(directory), beam, self.directory)

    @cached_property
    def generator(self) -> CodeGenerator:
        """The network and its vocabulary. `generate` reads the stored weights, not these."""
        if self.config.system in BASELINES:
            raise LpnError(
                f"this operation requires a neural model, and system={self.config.system!r} has "
                "no network; it supports `generate` and `evaluate`"
            )
        runtime.start_tensorflow()
        from lpn_tf.models.code_generator import CodeGenerator

        return CodeGenerator.from_preset(self.directory)

    @cached_property
    def explainer(self) -> Explainer:
        """Explains a given output for a given row."""
        generator = self.generator
        from lpn_tf.inference.explanation import Explainer

        return Explainer(generator)

    @cached_property
    def _frozen_graph(self) -> FrozenGraph:
        runtime.start_tensorflow()
        from lpn_tf.inference.frozen_graph import FrozenGraph

        return FrozenGraph(self.directory, self.schema.language)

    @cached_property
    def _baseline(self) -> Baseline:
        with storage.wrap_read_errors(self.directory / storage.MODEL_CONFIG_FILE):
            state = self._model_config["state"]
            return get_baseline_class(self.config.system).from_state(state, self.schema)

    def _search(
        self,
        values: Iterable[Values | InvalidRecord],
        *,
        beam: int | None = None,
        n_best: int = 1,
        check: checks.Check | None = None,
        candidates: int | None = None,
        check_timeout: float = checks.DEFAULT_TIMEOUT_SECONDS,
        project: FilePath | Project | None = None,
    ) -> Iterator[Output]:
        """Yield the selected output for each row, without the imports of `project`."""
        beam, n_best = self._resolve_beam(beam), validate_count("n_best", n_best)
        generate_fn = partial(self._generate_candidates, beam=beam)
        if check is None and project is None:
            if candidates is not None:
                raise LpnError("candidates requires a check (--check) or a project (--project)")
            yield from _stream_ranked(values, partial(generate_fn, n_best=n_best), n_best)
            return
        max_attempts = validate_count(
            "candidates", checks.DEFAULT_CANDIDATES if candidates is None else candidates
        )
        project = self._open_project(project)
        with checks.open_check(check, project, self.schema, check_timeout) as check_fn:

            def search_batch(batch: list[Values]) -> list[list[Output]]:
                return checks.search_with_check(batch, generate_fn, check_fn, n_best, max_attempts)

            for output in _stream_ranked(values, search_batch, n_best):
                yield replace(output, check=output.check or CheckResult(False, output.error, 0))

    def _open_project(self, project: FilePath | Project | None) -> Project | None:
        if project is None or isinstance(project, Project):
            return project
        return Project(Path(project), self.schema.language)

    def _resolve_beam(self, beam: int | None) -> int:
        return self.config.beam if beam is None else validate_count("beam", beam)

    def _generate_candidates(
        self, batch: Sequence[Values], n_best: int, beam: int
    ) -> list[list[Output]]:
        if self.config.system not in BASELINES:
            return self._frozen_graph.generate(batch, beam, n_best)
        return [
            [Output(code, score).with_syntax_check(self.schema.language) for code, score in row]
            for row in self._baseline.translate(batch, n_best)
        ]


def load(model: str | Path) -> Model:
    """Open a run directory, or a model of the zoo by its name."""
    return Model(zoo.resolve_model_directory(model))


def stream_outputs(
    records: Iterable[Values | InvalidRecord],
    generate_batch: Callable[[list[Values]], Iterable[Output]],
    batch_size: int,
) -> Iterator[Output]:
    """Yield one output for each of `records`. `generate_batch` receives only the valid ones."""
    for batch in batched(records, batch_size, strict=False):
        valid_rows = [row for row in batch if not isinstance(row, InvalidRecord)]
        outputs = iter(generate_batch(valid_rows) if valid_rows else ())
        for row in batch:
            yield Output.from_error(row.error) if isinstance(row, InvalidRecord) else next(outputs)


def _stream_ranked(
    records: Iterable[Values | InvalidRecord],
    search_batch: Callable[[list[Values]], list[list[Output]]],
    n_best: int,
) -> Iterator[Output]:
    """Yield the first candidate of each record, with the next ones as its `alternatives`."""

    def generate_batch(batch: list[Values]) -> Iterator[Output]:
        for best, *others in search_batch(batch):
            yield replace(best, alternatives=tuple(others[: n_best - 1]))

    return stream_outputs(records, generate_batch, _BUFFER_SIZE)


def _add_imports(output: Output, project: Project) -> Output:
    alternatives = tuple(_add_imports(other, project) for other in output.alternatives)
    return replace(output, code=project.add_imports(output.code), alternatives=alternatives)


def _get_resume_hint(directory: Path) -> str | None:
    """Return how to resume the run in `directory`, or None unless it is an unfinished run."""
    path = directory / storage.RUN_STATE_FILE
    if not path.exists() or (state := storage.read_json(path)).get("results") is not None:
        return None
    if command := state.get("command"):
        return f"resume it with: {command}"
    return "resume it with the same train command"
