import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from snakemake.cli import get_argument_parser, parse_config

from command_line import parse_rows
from running import MODEL
from tumble import cli
from tumble.data.cache import PointCache
from tumble.errors import TumbleError
from tumble.evaluation.protocol import evaluate_checkpoint
from tumble.inference import inputs
from tumble.io.checkpoints import Checkpoint
from tumble.io.predictions import Predictions
from tumble.predict import Classifier
from tumble.runtime.device import DeviceContext

TUMBLE = Path(sys.executable).with_name("tumble")


@pytest.fixture
def model(baseline):
    return baseline.directory / MODEL


@pytest.fixture
def rod(baseline):
    return baseline.directory / "parts/rod/test/0.npy"


@pytest.fixture
def evaluated(baseline, model):
    """The workflow's evaluation, in fp32 even where the workflow itself takes bf16."""
    cache = PointCache.load(baseline.output_directory / "cache/points.npz")
    exact = evaluate_checkpoint(
        Checkpoint.load(model), cache, ["none"], 1, 0, DeviceContext(torch.device("cpu"))
    )
    stored = Predictions.load(baseline.output_directory / "predictions/k1/seed42/none+so3.npz")
    np.testing.assert_allclose(stored.get_logits("none"), exact.get_logits("none"), atol=0.05)
    return exact


def save_edited_model(model, path, **changes):
    replace(Checkpoint.load(model), **changes).save(path)
    return path


def test_predictions_are_those_of_the_workflow(tumble, model, baseline, evaluated):
    status, output, _ = tumble("predict", model, baseline.directory / "parts")
    rows = {row["path"]: row for row in parse_rows(output)}
    assert (status, len(rows)) == (0, 27)
    for name, expected in zip(evaluated.ids, softmax(evaluated.get_logits("none")[0], -1), strict=True):
        row = rows[str(baseline.directory / "parts" / name)]
        assert list(row) == ["path", "label", "probability"]
        assert row["label"] == evaluated.classes[expected.argmax()]
        assert float(row["probability"]) == pytest.approx(expected.max(), abs=1e-4)


def test_many_files_are_classified_in_order_as_each_is_alone(model, baseline):
    files = 3 * sorted((baseline.directory / "parts").rglob("*.npy"))
    together = list(Classifier(model).predict_files(files, on_error=pytest.fail))
    assert [path for path, _ in together] == files
    for path, prediction in together[::7]:
        assert prediction.probabilities == pytest.approx(
            Classifier(model).predict(path).probabilities, abs=1e-5
        )


def test_an_array_in_any_units_is_classified_as_its_file_is(model, rod):
    classifier = Classifier(model)
    expected = classifier.predict(str(rod))
    assert classifier.predict(np.load(rod).tolist()) == expected
    assert classifier.predict(np.load(rod) * 1024).probabilities == pytest.approx(expected.probabilities)
    with pytest.raises(TumbleError, match="the array: "):
        classifier.predict(np.zeros((5, 2)))
    with pytest.raises(TumbleError, match=r"bracket\.stl: there is no such file"):
        classifier.predict("bracket.stl")


def test_bad_files_are_named_and_the_rest_classified(tumble, model, rod, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    Path("broken.off").write_text("OFF\n3 1 0\n0 0")
    shutil.copy(rod, "=good.npy")
    status, output, errors = tumble("predict", model, "broken.off", "missing.stl", "empty", "=good.npy")
    assert status == 1
    assert [row["path"] for row in parse_rows(output)] == ["'=good.npy"]
    assert [line.split(": ")[1] for line in errors.splitlines()] == ["broken.off", "missing.stl", "empty"]


def test_a_file_that_is_no_model_gets_a_sentence(tumble, rod):
    assert tumble("predict", rod, rod) == (
        f"tumble: {rod} is damaged, or is not a tumble checkpoint.",
        "",
        "",
    )


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_calibrated_model_gives_a_set(tumble, model, rod, tmp_path, size):
    ranked = Classifier(model).predict(rod).probabilities
    calibration = {"temperature": 1.0, "coverage": 0.9, "threshold": 0.999 * list(ranked.values())[size - 1]}
    _, output, _ = tumble(
        "predict", save_edited_model(model, tmp_path / "model.pt", calibration=calibration), rod
    )
    assert parse_rows(output)[0]["prediction_set"].split("|") == list(ranked)[:size]


def test_memory_does_not_grow_with_the_files(model, rod):
    traced_bytes = []
    tracemalloc.start()
    for index, _ in enumerate(Classifier(model).predict_files([rod] * 301, on_error=pytest.fail)):
        if index in (100, 300):
            traced_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert traced_bytes[1] - traced_bytes[0] < 200 * 32 * 12  # less than the clouds alone would take


def raise_for_file(monkeypatch, file_name, error):
    load_cloud = inputs.load_cloud

    def load_or_raise(path, *arguments):
        if path.name == file_name:
            raise error
        return load_cloud(path, *arguments)

    monkeypatch.setattr(inputs, "load_cloud", load_or_raise)


def test_a_memory_error_fails_only_its_file(tumble, model, rod, monkeypatch):
    raise_for_file(monkeypatch, "huge.stl", MemoryError)
    status, output, errors = tumble("predict", model, rod, "huge.stl", rod)
    assert (status, len(parse_rows(output))) == (1, 2)
    assert errors == "tumble: huge.stl: there is not enough memory to read it\n"


def test_an_interrupt_keeps_the_rows_before_it(tumble, model, rod, monkeypatch):
    raise_for_file(monkeypatch, "slow.stl", KeyboardInterrupt)
    status, output, errors = tumble("predict", model, *[rod] * 35, "slow.stl", rod)
    assert (status, len(parse_rows(output)), errors) == (130, 35, "tumble: Interrupted.\n")


def test_sigint_gives_one_line_and_whole_rows(model, rod):
    command = [TUMBLE, "predict", model, *[rod.parents[1]] * 2000]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell job ignores it
    ) as process:
        output = process.stdout.readline() + process.stdout.readline()
        process.send_signal(signal.SIGINT)
        output += process.stdout.read()
        assert (process.stderr.read(), process.wait()) == ("tumble: Interrupted.\n", 130)
    assert output.endswith("\n")
    assert {row["label"] for row in parse_rows(output)} <= {"ball", "plate", "rod"}


def test_a_full_disk_gives_one_line(model, rod):
    with Path("/dev/full").open("w") as full_disk:
        result = subprocess.run([TUMBLE, "predict", model, rod], stdout=full_disk, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"tumble: Can't write to standard output: No space left on device.\n"


def test_a_closed_pipe_ends_the_command_quietly(tumble, model, rod, monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert tumble("predict", model, rod) == (141, "", "")


def test_files_are_read_concurrently(model, rod, monkeypatch):
    barrier = threading.Barrier(2, timeout=60)
    load_cloud = inputs.load_cloud

    def load_after_barrier(*arguments):
        barrier.wait()
        return load_cloud(*arguments)

    monkeypatch.setattr(inputs, "load_cloud", load_after_barrier)
    monkeypatch.setattr(inputs, "count_usable_threads", lambda requested: 2)
    assert len(list(Classifier(model).predict_files([rod, rod], on_error=pytest.fail))) == 2


def test_point_columns_come_from_the_checkpoint_or_the_command(tumble, model, rod, tmp_path):
    points = np.load(rod)
    table = tmp_path / "scan.csv"
    np.savetxt(table, np.c_[points**3, points], delimiter=",", header="a,b,c,east,north,up", comments="")
    preprocessing = Checkpoint.load(model).preprocessing | {"point_columns": ["a", "b", "c"]}
    edited_model = save_edited_model(model, tmp_path / "model.pt", preprocessing=preprocessing)
    assert Classifier(edited_model).predict(table) == Classifier(model).predict(points**3)
    _, output, _ = tumble("predict", edited_model, table, "--point-columns", "east", "north", "up")
    expected = Classifier(model).predict(points).probability
    assert float(parse_rows(output)[0]["probability"]) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(TumbleError, match="three different column names"):
        Classifier(model, point_columns="xyz")


def test_use_size_gives_the_model_the_files_units(model, rod, tmp_path):
    preprocessing = Checkpoint.load(model).preprocessing | {"use_size": True}
    classifier = Classifier(save_edited_model(model, tmp_path / "model.pt", preprocessing=preprocessing))
    points = np.load(rod)[: preprocessing["points"]] * 0.7 + 100
    logits = classifier.network(torch.tensor(points - points.mean(0)).float()[None]).detach().numpy()[0]
    probabilities = classifier.predict(points).probabilities
    assert [probabilities[name] for name in ("ball", "plate", "rod")] == pytest.approx(
        softmax(logits), abs=1e-4
    )


def test_an_output_that_is_not_finite_fails_its_file(tumble, model, rod, tmp_path):
    weights = {
        key: tensor * torch.nan if key.startswith("head.") and key.endswith("bias") else tensor
        for key, tensor in Checkpoint.load(model).weights.items()
    }
    status, output, errors = tumble(
        "predict", save_edited_model(model, tmp_path / "model.pt", weights=weights), rod
    )
    assert (status, parse_rows(output)) == (1, [])
    assert errors == f"tumble: {rod}: the model's output for it is not finite\n"


@pytest.mark.parametrize("source", ["parts/", "007", "[old] parts", "a #1: b", "'é' \"😀\"", "true"])
def test_train_merges_the_source_into_the_users_config(source):
    user_arguments = ["--config", "points=64", "-c", "3", "--config=use_size=true", "-n", "-C", "seeds=[1]"]
    options = get_argument_parser().parse_args(cli.build_training_arguments(source, user_arguments))
    assert (options.targets, options.cores, options.dryrun) == (["model"], 3, True)
    assert parse_config(options.config) == {
        "source": source,
        "points": 64,
        "use_size": "true",
        "seeds": ["1"],
    }


def test_train_refuses_a_second_source(tumble):
    assert "remove source=" in tumble("train", "parts", "--config", "source=other")[0]


def test_prediction_imports_neither_training_nor_the_workflow(model, rod):
    command = [sys.executable, "-X", "importtime", TUMBLE, "predict", model, rod]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "tumble.predict" in modules
    assert not {"tumble.training", "tumble.workflow", "snakemake", "pandas", "sklearn"} & modules


@pytest.mark.parametrize("arguments", ["--help", "--version", "run --help", "train --help", "search --help"])
def test_help_imports_nothing_heavy(arguments):
    command = [
        sys.executable,
        "-X",
        "importtime",
        TUMBLE,
        *arguments.split(),
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tumble" in result.stdout
    assert not {"numpy", "torch", "snakemake"} & set(result.stderr.split())
