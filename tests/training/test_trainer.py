import errno
import json
import os
import socket
import subprocess
import sys
import time

import filelock
import numpy as np
import pytest
import tensorflow as tf
from helpers import SMALL_SETTINGS, create_flag_rows

import lpn_tf
from lpn_tf import Config, LpnError, LpnWarning
from lpn_tf.core import storage
from lpn_tf.core.schema import Example
from lpn_tf.training.schedule import subsample_for_time_budget

FAST_DECODING = {"beam": 1, "lexical": 0, "length_reward": 0, "prefer_valid": False}
SETTINGS = SMALL_SETTINGS | {"steps": 40, "optimizer": "adam", "checkpoint_seconds": 0}


def read_results(run):
    return json.loads((run / "run.json").read_text())["results"]


def read_weights(run):
    return storage.read_arrays(run / storage.WEIGHTS_FILE)


def start_training(training_csv_path, run, **environment):
    settings = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    arguments = [
        sys.executable,
        "-m",
        "lpn_cli",
        "train",
        training_csv_path,
        "--output",
        run,
        *settings,
    ]
    return subprocess.Popen(
        arguments, env=os.environ | environment, stderr=subprocess.PIPE, text=True
    )


def kill_after_a_checkpoint(process, run):
    while not (run / "checkpoint.npz").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    process.kill()
    process.communicate()


@pytest.fixture(scope="module")
def uninterrupted_weights(training_csv_path, tmp_path_factory):
    run = tmp_path_factory.mktemp("whole")
    lpn_tf.train(training_csv_path, run, settings=SETTINGS, quiet=True)
    return read_weights(run)


def test_a_killed_run_survives_a_full_disk_and_resumes_to_the_same_weights(
    training_csv_path, tmp_path, uninterrupted_weights, monkeypatch, capsys
):
    kill_after_a_checkpoint(start_training(training_csv_path, tmp_path), tmp_path)
    checkpoint = (tmp_path / "checkpoint.npz").read_bytes()
    with pytest.warns(
        LpnWarning, match=r"resume it with: lpn-tf train .*flags.csv --output .*steps=40"
    ):
        lpn_tf.load(tmp_path)

    def raise_disk_full(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(LpnError, match="No space left"):
        patch.setattr(np, "savez", raise_disk_full)
        lpn_tf.train(training_csv_path, tmp_path, settings=SETTINGS, quiet=True)
    assert (tmp_path / "checkpoint.npz").read_bytes() == checkpoint

    lpn_tf.train(training_csv_path, tmp_path, settings=SETTINGS)
    messages = capsys.readouterr().err
    assert "Resuming from step" in messages
    assert ("still decreasing" in messages) == (read_results(tmp_path)["dev"]["exact_match"] < 100)
    np.testing.assert_equal(read_weights(tmp_path), uninterrupted_weights)
    lpn_tf.train(training_csv_path, tmp_path, settings=SETTINGS)
    assert "already finished" in capsys.readouterr().err


def test_only_a_run_too_short_for_one_epoch_takes_a_sample():
    examples = [Example((str(number),), "x" * 1000) for number in range(6000)]
    assert subsample_for_time_budget(examples, Config(minutes=3)) == examples
    assert subsample_for_time_budget(examples, Config(steps=1)) == examples
    sample = subsample_for_time_budget(examples, Config(minutes=2))
    assert len(set(sample)) == 3750 and sample == subsample_for_time_budget(
        examples, Config(minutes=2)
    )
    assert not set(sample).isdisjoint(examples[-10:])


def test_two_workers_resume_after_a_kill_and_match_one(
    training_csv_path, tmp_path, uninterrupted_weights
):
    def start_workers():
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (a, b)]}
        configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1)]
        processes.extend(
            start_training(
                training_csv_path, tmp_path, TF_CONFIG=json.dumps(c), no_proxy="127.0.0.1"
            )
            for c in configs
        )
        return processes[-2:]

    processes = []
    try:
        chief, other = start_workers()
        kill_after_a_checkpoint(other, tmp_path)
        message = chief.communicate(timeout=200)[1]
        assert chief.returncode != 0 and "Traceback" not in message
        messages = [worker.communicate(timeout=200)[1] for worker in start_workers()]
        assert [worker.returncode for worker in processes[2:]] == [0, 0], messages
    finally:
        for worker in processes:
            worker.kill()
    assert "Resuming from step" in messages[0]
    for name, array in read_weights(tmp_path).items():
        np.testing.assert_allclose(array, uninterrupted_weights[name], atol=1e-4, err_msg=name)


def test_a_run_that_stops_improving_stops_and_keeps_its_best(training_csv_path, tmp_path):
    settings = SMALL_SETTINGS | FAST_DECODING
    settings |= {"optimizer": "adadelta", "learning_rate": 0, "patience": 2}
    lpn_tf.train(
        training_csv_path,
        tmp_path,
        settings=settings | {"steps": 100, "evaluations": 50, "seed": 5},
    )
    assert read_results(tmp_path)["steps"] == 7


def test_minutes_end_a_run_and_another_seed_gives_other_weights(
    training_csv_path, tmp_path, uninterrupted_weights
):
    settings = SMALL_SETTINGS | {"optimizer": "sgd", "learning_rate": 0, "steps": 10**6}
    settings |= FAST_DECODING
    lpn_tf.train(training_csv_path, tmp_path, settings=settings, minutes=0.001, seed=1, quiet=True)
    assert read_results(tmp_path)["steps"] == 2
    name = "network/symbol_embedding/embeddings"
    assert (
        abs(np.corrcoef(read_weights(tmp_path)[name].flat, uninterrupted_weights[name].flat)[0, 1])
        < 0.1
    )


def test_a_loss_that_is_not_finite_stops_the_run_with_a_finite_checkpoint(
    training_csv_path, tmp_path
):
    settings = SETTINGS | {
        "train_on_dev": True,
        "optimizer": "sgd",
        "learning_rate": 1e3,
        "weight_decay": 1,
    }
    with pytest.raises(LpnError, match="finite"):
        lpn_tf.train(training_csv_path, tmp_path, settings=settings, quiet=True)
    arrays = storage.read_arrays(tmp_path / "checkpoint.npz")
    assert all(np.isfinite(array).all() for array in arrays.values())


def test_fine_tuning_learns_new_words_and_keeps_the_old(transformer_model, tmp_path):
    old = create_flag_rows(60, seed=4)
    new = [
        row | {"note": "retired", "code": row["code"].split("\n")[0] + "\nassert(Gone)"}
        for row in create_flag_rows(60, seed=5)
    ]
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, old[5:] + new[5:])))
    tuned = lpn_tf.train(
        tmp_path / "new.jsonl",
        tmp_path / "run",
        base=transformer_model.directory,
        settings={"steps": 120, "batch_size": 16, "evaluations": 1, "length_reward": 0},
    )
    assert "retired" in set(tuned.generator.vocabulary.words) - set(
        transformer_model.generator.vocabulary.words
    )
    assert [o.code for o in tuned.generate(old[:5] + new[:5])] == [
        r["code"] for r in old[:5] + new[:5]
    ]


def test_training_on_dev_uses_every_row(training_csv_path, tmp_path, capsys):
    model = lpn_tf.train(
        training_csv_path, tmp_path, config="retrieval", settings={"train_on_dev": True}
    )
    assert "300 training and 0 dev" in capsys.readouterr().err
    assert model.evaluate(training_csv_path).scores["exact_match"] == 100


def test_two_processes_cannot_share_a_run(training_csv_path, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(LpnError, match="another process"):
        lpn_tf.train(training_csv_path, tmp_path)


def test_a_directory_of_other_files_is_not_modified(training_csv_path, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(LpnError, match="not a run's"):
        lpn_tf.train(training_csv_path, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_tensorboard_gets_the_dev_scores(transformer_model):
    (path,) = (transformer_model.directory / "logs").iterdir()
    events = tf.compat.v1.train.summary_iterator(str(path))
    steps = [e.step for e in events for value in e.summary.value if value.tag == "dev_exact_match"]
    assert steps == [150, 300]
