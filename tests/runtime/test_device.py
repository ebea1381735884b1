"""The GPUs are mocked; the processes that lock them are real."""

import multiprocessing
import os
import tempfile
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from running import MODEL
from tumble.errors import TumbleError
from tumble.io.checkpoints import Checkpoint
from tumble.ops.precision import select_precision
from tumble.runtime.device import select_device
from tumble.workflow.torch_job import open_torch_job

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def start_job(monkeypatch, tmp_path):
    """Starts a process that sees the given GPUs, locks one, and sends its name."""

    def list_visible_gpus():
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(list_visible_gpus()))
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda i: SimpleNamespace(uuid=list_visible_gpus()[i])
    )

    def run_job(gpus, pipe):
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
        pipe.send(list_visible_gpus()[select_device("auto").index])
        pipe.recv()

    def start_process(gpus):
        parent_pipe, child_pipe = FORK.Pipe()
        process = FORK.Process(target=run_job, args=(gpus, child_pipe))
        processes.append(process)
        process.start()
        return process, parent_pipe

    processes = []
    yield start_process
    for process in processes:
        process.kill()
        process.join()


def receive_gpu(pipe):
    assert pipe.poll(60)
    return pipe.recv()


def test_concurrent_jobs_get_different_gpus(start_job):
    jobs = [start_job("0,1,2") for _ in range(3)]
    assert sorted(receive_gpu(pipe) for _, pipe in jobs) == ["0", "1", "2"]


def test_locks_hold_between_jobs_that_see_different_gpus(start_job):
    assert receive_gpu(start_job("3")[1]) == "3"
    assert receive_gpu(start_job("1,3")[1]) == "1"
    assert receive_gpu(start_job("3,1,2")[1]) == "2"


def test_a_job_waits_for_a_gpu_and_gets_that_of_a_killed_job(start_job):
    holder, pipe = start_job("0")
    assert receive_gpu(pipe) == "0"
    _, waiting = start_job("0")
    assert not waiting.poll(0.5)
    holder.kill()
    assert receive_gpu(waiting) == "0"


@pytest.mark.parametrize(("requested", "gpus"), [("auto", 0), ("cpu", 1)])
def test_the_cpu_is_used_on_request_though_there_is_a_gpu(monkeypatch, requested, gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert select_device(requested, gpus).type == "cpu"


@pytest.mark.parametrize(
    ("requested", "gpu_count", "is_cluster_job", "message"),
    [
        ("cuda", 1, False, "device=cuda was set, but torch"),
        ("cuda", 0, False, "contradicts --resources gpu=0"),
        ("auto", 1, True, "was granted a GPU, but torch"),
    ],
)
def test_a_missing_gpu_is_an_error_where_one_is_expected(
    monkeypatch, requested, gpu_count, is_cluster_job, message
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(TumbleError, match=message):
        select_device(requested, gpu_count, is_cluster_job)


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "fp32"), ((7, 5), "fp16"), ((9, 0), "bf16")])
def test_precision_follows_the_gpu(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert select_precision("auto", torch.device("cuda")) == precision


def test_running_out_of_gpu_memory_names_the_setting(tmp_path):
    snakemake = SimpleNamespace(
        log=[tmp_path / "job.log"],
        params=SimpleNamespace(tracked={}),
        threads=torch.get_num_threads(),
        config={"device": "cpu"},
        resources=SimpleNamespace(gpu=0),
    )
    with pytest.raises(SystemExit), open_torch_job(snakemake):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 1 GiB free.")
    assert "Lower `batch_size`" in (tmp_path / "job.log").read_text()
    assert "Traceback" not in (tmp_path / "job.log").read_text()


def test_a_model_records_what_it_was_made_with(baseline):
    stored = torch.load(baseline.directory / MODEL, weights_only=True)
    assert stored["record"]["seed"] == 42
    assert stored["record"]["versions"]["torch"] == torch.__version__
    assert {"device", "hardware", "precision"} <= stored["record"].keys()


class AcceleratorTensor(torch.Tensor):
    """A tensor that reports a device other than the CPU, and that can only be copied from there."""

    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device="meta")
        tensor.host_values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments, keywords):
        assert operator is torch.ops.aten._to_copy.default
        assert keywords["device"].type == "cpu"
        return arguments[0].host_values.clone()


def test_weights_trained_on_a_gpu_load_on_a_machine_without_one(baseline, tmp_path):
    checkpoint = Checkpoint.load(baseline.directory / MODEL)
    move = torch.Tensor.cuda if torch.cuda.is_available() else AcceleratorTensor
    weights = {name: move(tensor) for name, tensor in checkpoint.weights.items()}
    assert not any(tensor.is_cpu for tensor in weights.values())
    replace(checkpoint, weights=weights).save(tmp_path / "model.pt")
    stored = torch.load(tmp_path / "model.pt", weights_only=True)  # without map_location
    torch.testing.assert_close(stored["weights"], checkpoint.weights, rtol=0, atol=0)
