"""The tables: their experiments, their published figures, and their layout."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from lpn_tf.reproduction.experiments import CompressionExperiment, Experiment, Result, Results

Rows = list[list[str]]
NOT_RUN = "not run"


class Table(NamedTuple):
    """`plan` may read the results of the experiments that it has already yielded."""

    plan: Callable[[Results], Iterator[Experiment | CompressionExperiment]]
    format_rows: Callable[[Results], Rows]


def _format_score(result: Result | None, metric: str) -> str:
    if result is None:
        return NOT_RUN
    return "{:.1f} ({:.0f}–{:.0f})".format(result["scores"][metric], *result["intervals"][metric])


# Table 2 of Ling et al. 2016: the mean size of Magic's code after each unit.

_UNITS = CompressionExperiment("mtg_cards", 10)
_PUBLISHED_SIZES = (1080, 1041, 1002, 964, 934, 907, 881, 859, 837, 815, 794)


def _format_unit_rows(results: Results) -> Rows:
    rows = [["Unit", "Text", "Mean size", "Published size"]]
    if result := results.get(_UNITS.name):
        for number, (text, size) in enumerate([("", result["size"]), *result["units"]]):
            escaped_text = text.replace("\n", "↵").replace(" ", "␣").replace("|", "\\|")
            label = [f"⟨{number}⟩", f"`{escaped_text}`"] if text else ["None", ""]
            rows.append([*label, f"{size:.0f}", str(_PUBLISHED_SIZES[number])])
    return rows


# Table 3: corpus BLEU and exact match on Hearthstone, Django and Magic.

_MINUTES = {"hearthstone_cards": 8, "django_code": 30, "mtg_cards": 90}
_SYSTEMS: dict[str, tuple[str, dict, tuple]] = {
    "`retrieval`": ("retrieval", {}, ((62.5, 0.0), (18.6, 14.7), (54.9, 0.0))),
    "`phrase`": ("phrase", {}, ((34.1, 0.0), (47.6, 31.5), (49.5, 0.0))),
    "`hierarchical`": ("hierarchical", {}, ((43.2, 0.0), (35.9, 9.5), (50.6, 0.0))),
    "`sequence`": ("sequence", {}, ((28.5, 0.0), (44.1, 33.2), (33.8, 0.0))),
    "`attention`": ("attention", {}, ((43.9, 0.0), (58.9, 38.8), (50.1, 0.0))),
    "`lpn`": ("lpn", {}, ((65.6, 4.5), (77.6, 62.3), (61.4, 4.8))),
    "without C2W": ("lpn", {"c2w": False}, ((67.1, 4.5), (75.9, 60.9), (60.9, 4.4))),
    "without compression": ("lpn", {"compression": 0}, ((59.7, 6.1), (76.3, 61.3), None)),
    "without LPN": ("lpn", {"copy": False}, ((42.0, 0.0), (63.3, 40.8), (52.4, 0.0))),
    "without attention": ("lpn", {"attention": False}, ((49.9, 3.0), (48.8, 34.5), (39.1, 0.5))),
}
_PLANNED_SYSTEMS = {
    "hearthstone_cards": tuple(_SYSTEMS),
    "django_code": ("`retrieval`", "`phrase`", "`hierarchical`", "`attention`", "`lpn`"),
    "mtg_cards": ("`retrieval`", "`lpn`"),
}


def _create_system_experiment(dataset: str, label: str) -> Experiment:
    config, settings, _ = _SYSTEMS[label]
    return Experiment(dataset, config, settings | {"minutes": _MINUTES[dataset]})


def _format_system_rows(results: Results) -> Rows:
    rows = [["Dataset", "System", "Minutes", "BLEU", "Published", "Exact match", "Published"]]
    for column, dataset in enumerate(_MINUTES):
        for label, (_, _, published) in _SYSTEMS.items():
            result, mark = _create_system_experiment(dataset, label).find_result(results)
            bleu, exact = map(str, published[column] or ("", ""))
            minutes = f"{result['training']['seconds'] / 60:.1f}" if result else ""
            measured = _format_score(result, "corpus_bleu"), _format_score(result, "exact_match")
            rows.append(
                [f"`{dataset}`", label + mark, minutes, measured[0], bleu, measured[1], exact]
            )
    return rows


# Table 4: Hearthstone at five rates of compression.

RATES = (0, 0.2, 0.4, 0.6, 0.8)
PUBLISHED_BLEU = {"Softmax": (44.2, 46.9, 47.2, 51.4, 52.7), "LPN": (59.7, 62.8, 61.1, 66.4, 67.1)}
_PUBLISHED_SECONDS = {
    "Softmax": (2.81, 2.36, 1.88, 1.42, 0.94),
    "LPN": (3.29, 2.65, 2.35, 1.93, 1.41),
}


def create_compression_experiment(label: str, rate: float) -> Experiment:
    """Return a cell of Table 4. Defaults are omitted, so that Table 3's runs are shared."""
    settings: dict = {"minutes": _MINUTES["hearthstone_cards"]}
    if (label, rate) == ("Softmax", 0):
        return Experiment("hearthstone_cards", "attention", settings)
    settings |= {"copy": False} if label == "Softmax" else {}
    settings |= {"compression": rate} if rate != RATES[-1] else {}
    return Experiment("hearthstone_cards", "lpn", settings)


def _format_compression_rows(results: Results) -> Rows:
    rows = [["Predictors", "Compression", "BLEU", "Published", "Seconds per card", "Published"]]
    for label, published in PUBLISHED_BLEU.items():
        for rate, bleu, seconds in zip(RATES, published, _PUBLISHED_SECONDS[label], strict=True):
            result, mark = create_compression_experiment(label, rate).find_result(results)
            training = result["training"] if result else None
            measured = f"{training['seconds'] / training['examples']:.3f}" if training else ""
            figure = _format_score(result, "corpus_bleu")
            rows.append([label + mark, f"{rate:.0%}", figure, str(bleu), measured, str(seconds)])
    return rows


# The history-gates poster: SEQ and TOK, as percentages, on four Overnight domains.

_DOMAINS = ("calendar", "housing", "publications", "recipes")
_HISTORY_STEPS = 2400
_PUBLISHED_HISTORY_SCORES = {
    "none": ((56.5, 88.3), (47.6, 83.7), (59.6, 82.2), (74.1, 92.4)),
    "f1": ((58.9, 88.5), (50.8, 83.2), (60.2, 83.8), (75.5, 92.2)),
    "f2": ((61.3, 89.0), (43.9, 82.1), (62.1, 83.3), (69.0, 90.4)),
    "f3": ((54.8, 88.3), (43.9, 82.1), (62.1, 83.3), (68.9, 90.4)),
    "f4": ((55.4, 87.3), (47.1, 82.6), (62.7, 83.5), (68.9, 90.4)),
    "f5": ((55.4, 87.3), (40.7, 80.6), (60.9, 82.3), (69.0, 90.4)),
    "f6": ((52.4, 86.7), (40.7, 80.6), (64.0, 81.6), (69.0, 90.4)),
}


class _HistoryRow(NamedTuple):
    """One seed with the dev lines held out or, with `train_on_dev`, three seeds."""

    function: str
    train_on_dev: bool = False

    @property
    def experiments_by_seed(self) -> list[list[Experiment]]:
        """For each seed, an experiment for each domain."""
        config, settings = "history-gates", dict[str, Any](history=self.function)
        if self.function == "none":
            config, settings = "attention-copy", {}
        settings |= {"steps": _HISTORY_STEPS} | (
            {"train_on_dev": True} if self.train_on_dev else {}
        )
        return [
            [Experiment(f"overnight/{d}", config, settings | {"seed": seed}) for d in _DOMAINS]
            for seed in range(3 if self.train_on_dev else 1)
        ]

    def get_results(self, results: Results) -> list[list[Result]]:
        """Return the results of each seed that has run on all four domains."""
        row_results = ([results.get(e.name, {}) for e in seed] for seed in self.experiments_by_seed)
        return [by_domain for by_domain in row_results if all(by_domain)]

    def compute_dev_score(self, results: Results) -> float | None:
        """Return the mean dev SEQ over the domains, or None if there is none."""
        runs = [] if self.train_on_dev else self.get_results(results)
        return fmean(r["training"]["dev"]["exact_match"] for r in runs[0]) if runs else None


def _plan_history_rows(results: Results) -> Iterator[_HistoryRow]:
    """Yield every function, then the baseline and the best function on dev with `train_on_dev`."""
    yield from map(_HistoryRow, _PUBLISHED_HISTORY_SCORES)
    yield _HistoryRow("none", train_on_dev=True)
    scores = {
        f: _HistoryRow(f).compute_dev_score(results)
        for f in _PUBLISHED_HISTORY_SCORES
        if f != "none"
    }
    if None not in scores.values():
        yield _HistoryRow(max(scores, key=lambda f: scores[f] or 0), train_on_dev=True)


def _format_history_rows(results: Results) -> Rows:
    def format_cell(measured: Sequence[float], published: Sequence[float]) -> str:
        return "{:.1f} / {:.1f} [{:.1f} / {:.1f}]".format(*measured, *published)

    rows = [["History", "Trained on", "Seeds", "Dev SEQ", *_DOMAINS, "Mean", "SEQ interval"]]
    for row in _plan_history_rows(results):
        runs, published = row.get_results(results), _PUBLISHED_HISTORY_SCORES[row.function]
        label = [row.function, "All" if row.train_on_dev else "9/10", str(len(runs))]
        if not runs:
            rows.append([*label, NOT_RUN, *[""] * (len(_DOMAINS) + 2)])
            continue
        measured = [
            [fmean(r["scores"][m] for r in by_seed) for m in ("exact_match", "token_accuracy")]
            for by_seed in zip(*runs, strict=True)
        ]
        means = ([fmean(x) for x in zip(*pairs, strict=True)] for pairs in (measured, published))
        # The domains are independent samples, so the widths of their intervals add as squares.
        widths = [
            high - low for run in runs for r in run for low, high in [r["intervals"]["exact_match"]]
        ]
        margin = (fmean(width**2 for width in widths) / len(_DOMAINS)) ** 0.5 / 2
        dev = "" if row.train_on_dev else f"{row.compute_dev_score(results):.1f}"
        rows.append(
            [
                *label,
                dev,
                *map(format_cell, measured, published, strict=True),
                format_cell(*means),
                f"±{margin:.1f}",
            ]
        )
    return rows


# Ablations of `lpn-plus`, on dev data and for a fixed number of steps.

_ABLATION_DATASETS = ("hearthstone_cards", "django_code")
_ABLATIONS: dict[str, dict] = {
    "`lpn-plus`": {},
    "No swapped or hidden values": {"swap": 0, "word_dropout": 0},
    "Copies of single pieces, as written": {"predictors": "token:exact"},
    "No copies": {"copy": False},
}


def _create_ablation_experiment(dataset: str, label: str) -> Experiment:
    settings = _ABLATIONS[label] | {"steps": 400, "evaluations": 1}
    return Experiment(dataset, "lpn-plus", settings, "dev")


def _format_ablation_rows(results: Results) -> Rows:
    rows = [["System", "Hearthstone exact match", "BLEU", "Django exact match", "BLEU"]]
    for label in _ABLATIONS:
        row_results = [
            results.get(_create_ablation_experiment(dataset, label).name)
            for dataset in _ABLATION_DATASETS
        ]
        rows.append(
            [
                label,
                *(
                    _format_score(r, m)
                    for r in row_results
                    for m in ("exact_match", "sentence_bleu")
                ),
            ]
        )
    return rows


TABLES = {
    "units": Table(lambda _: iter([_UNITS]), _format_unit_rows),
    "systems": Table(
        lambda _: (
            _create_system_experiment(dataset, x)
            for dataset, labels in _PLANNED_SYSTEMS.items()
            for x in labels
        ),
        _format_system_rows,
    ),
    "compression": Table(
        lambda _: (
            create_compression_experiment(label, rate) for label in PUBLISHED_BLEU for rate in RATES
        ),
        _format_compression_rows,
    ),
    "history": Table(
        lambda known_results: (
            e
            for row in _plan_history_rows(known_results)
            for seed in row.experiments_by_seed
            for e in seed
        ),
        _format_history_rows,
    ),
    "ablations": Table(
        lambda _: (
            _create_ablation_experiment(dataset, label)
            for dataset in _ABLATION_DATASETS
            for label in _ABLATIONS
        ),
        _format_ablation_rows,
    ),
}
