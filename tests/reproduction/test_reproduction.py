import json
from pathlib import Path

import pytest
from helpers import create_flag_examples

from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.presets import load_config
from lpn_tf.reproduction.experiments import CompressionExperiment, Experiment
from lpn_tf.reproduction.runner import format_markdown, read_results
from lpn_tf.reproduction.tables import TABLES, Table


def create_fake_result(experiment):
    """Return a result in which f3 is the best function on dev, and f1 on test."""
    history = experiment.settings.get("history")
    names = ("exact_match", "corpus_bleu", "sentence_bleu", "token_accuracy")
    return {
        "scores": dict.fromkeys(names, 60 + (history == "f1")),
        "intervals": {name: [50, 70] for name in names},
        "training": {"seconds": 60, "examples": 600, "dev": {"exact_match": history == "f3"}},
    }


def run_plan(table):
    results, experiments = {}, []
    for experiment in TABLES[table].plan(results):
        results[experiment.name] = create_fake_result(experiment)
        experiments.append(experiment)
    return results, experiments


@pytest.mark.parametrize(
    ("table", "count"), [("systems", 17), ("compression", 10), ("history", 52), ("ablations", 8)]
)
def test_a_plan_has_valid_settings_and_fills_its_table(table, count):
    results, experiments = run_plan(table)
    assert len(results) == count
    for experiment in experiments:
        resolve_defaults(
            load_config(experiment.config).override(experiment.settings),
            create_flag_examples(1, seed=0),
        )
    not_run_counts = [
        format_markdown(table, known_results).count("not run") for known_results in ({}, results)
    ]
    assert not_run_counts[0] > not_run_counts[1] == (26 if table == "systems" else 0)


def test_more_seeds_go_to_the_function_that_is_best_on_dev():
    _, experiments = run_plan("history")
    final_experiments = [e for e in experiments if e.settings.get("train_on_dev")]
    assert {(e.settings.get("history"), e.settings["seed"]) for e in final_experiments} == {
        (function, seed) for function in (None, "f3") for seed in range(3)
    }


def test_tables_share_their_common_runs():
    assert len(run_plan("systems")[0].keys() & run_plan("compression")[0].keys()) == 4


def test_the_command_keeps_results_and_does_not_repeat_them(run_cli, tmp_path, monkeypatch):
    plan = [
        Experiment("sample", "retrieval"),
        CompressionExperiment("sample", 2),
        Experiment("no", "such"),
    ]
    table = Table(
        lambda _: iter(plan), lambda known_results: [["Name"], *([name] for name in known_results)]
    )
    monkeypatch.setitem(TABLES, "units", table)
    result = run_cli("reproduce", "units", "--output", tmp_path, "--only", "sample")
    assert result.out.splitlines()[2:] == ["| sample retrieval |", "| sample first 2 units |"]
    units, retrieval = json.loads((tmp_path / "results.json").read_text()).values()
    assert units["size"] > units["units"][0][1] > units["units"][1][1]
    low, high = retrieval["intervals"]["corpus_bleu"]
    assert 0 < low < retrieval["scores"]["corpus_bleu"] < high

    second_result = run_cli("reproduce", "units", "--output", tmp_path)
    assert (
        second_result.status == 1
        and "unknown config 'such'" in second_result.err
        and "sample" not in second_result.err
    )


@pytest.mark.parametrize("table", TABLES)
def test_the_docs_show_the_recorded_results(table):
    docs = Path(__file__).parents[2] / "docs"
    page = docs / ("results.md" if table == "ablations" else "reproduction.md")
    known_results = read_results(docs / "results.json")
    assert format_markdown(table, known_results) in page.read_text(encoding="utf-8")


def test_recorded_runs_with_other_settings_do_not_stand_for_the_default():
    results = read_results(Path(__file__).parents[2] / "docs" / "results.json")
    experiment = Experiment("hearthstone_cards", "lpn", {"minutes": 8})
    assert experiment.name not in results
    variant = results["hearthstone_cards lpn first_context=False length_reward=0 minutes=8"]
    assert experiment.find_result(results) == (variant, "†")
    assert experiment.find_result(results | {experiment.name: {"a": 1}}) == ({"a": 1}, "")


def test_plot_is_written(run_cli, tmp_path):
    (tmp_path / "results.json").write_text(json.dumps(run_plan("compression")[0]))
    run_cli("reproduce", "compression", "--output", tmp_path, "--plot", tmp_path / "plot.svg")
    assert "Softmax, published" in (tmp_path / "plot.svg").read_text()
