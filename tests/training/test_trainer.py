import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from backends import requires_cuda
from tumble.errors import TumbleError
from tumble.models.classifier import ModelSpec
from tumble.models.encoders.pointnet import PointNetEncoder
from tumble.ops import autotune
from tumble.runtime.device import PRECISIONS, DeviceContext
from tumble.training import trainer as trainer_module
from tumble.training.config import TrainingConfig
from tumble.training.optimizers import AdamW, Muon, orthogonalize
from tumble.training.resume import ResumeFile
from tumble.training.sampling import compute_batch_slices
from tumble.training.steps import TrainingStep
from tumble.training.trainer import Trainer, train_concurrently, train_model

CPU = DeviceContext(torch.device("cpu"))
DEVICES = ["cpu", pytest.param("cuda", marks=requires_cuda)]
# 17 shapes, so that batches of 8 leave one over.
LABELS = torch.arange(17) % 3
EXTENTS = torch.tensor([(1, 0.1, 0.1), (1, 1, 0.05), (1, 1, 1)])
CLOUDS = (torch.rand(17, 40, 3, generator=torch.Generator().manual_seed(0)) - 0.5) * EXTENTS[LABELS, None]


def create_trainer(
    seed=0, device="cpu", precision="fp32", prepare=lambda model: model, options=(), **changes
):
    torch.manual_seed(seed)
    model = prepare(ModelSpec(PointNetEncoder, head="mlp").build_classifier(3)).to(device)
    clouds, labels = CLOUDS.to(device), LABELS.to(device)
    return Trainer(
        model,
        lambda indices: nn.functional.cross_entropy(model(clouds[indices]), labels[indices]),
        np.arange(17),
        replace(TrainingConfig(epochs=2, batch_size=8, learning_rate=1e-3, seed=seed), **changes),
        DeviceContext(clouds.device, precision),
        title=f"seed {seed}",
        **dict(options),
    )


def train(*arguments, **keywords):
    return next(train_concurrently([create_trainer(*arguments, **keywords)]))


def assert_equal_weights(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


def test_batches_cover_every_sample_and_none_holds_just_one():
    for count in range(2, 40):
        batches = [range(count)[batch] for batch in compute_batch_slices(count, 8)]
        assert [index for batch in batches for index in batch] == list(range(count))
        assert all(2 <= len(batch) <= 9 for batch in batches)


def test_the_loop_is_adamw_under_a_cosine_schedule():
    torch.manual_seed(0)
    inputs, targets = torch.randn(20, 4), torch.randn(20, 2)
    actual = nn.Linear(4, 2)
    expected = copy.deepcopy(actual)
    batches = []

    def compute_loss(indices):
        batches.append(indices)
        return (actual(inputs[indices]) - targets[indices]).square().mean()

    config = TrainingConfig(4, 10, 0.05, seed=0, weight_decay=0.1)
    train_model(actual, compute_loss, np.arange(20), config, CPU, title="test")
    optimizer = torch.optim.AdamW(expected.parameters(), 0.05, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    for epoch in zip(batches[::2], batches[1::2], strict=True):
        assert sorted(torch.cat(epoch).tolist()) == list(range(20))
        for indices in epoch:
            optimizer.zero_grad()
            (expected(inputs[indices]) - targets[indices]).square().mean().backward()
            optimizer.step()
        schedule.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "fp32"), *(pytest.param("cuda", name, marks=requires_cuda) for name in PRECISIONS)],
)
def test_a_seed_gives_the_same_weights_alone_and_in_a_group(device, precision):
    epochs = 2 if device == "cpu" else 12  # enough to be captured
    trainers = [create_trainer(seed, device, precision, epochs=epochs) for seed in (1, 0, 2)]
    assert set(train_concurrently(trainers)) == set(trainers)
    assert trainers[0].concurrent_count == (1 if device == "cpu" else 3)
    assert_equal_weights(trainers[1], train(0, device, precision, epochs=epochs))
    assert trainers[0].history.losses != trainers[1].history.losses


@pytest.mark.parametrize("has_dropout", [False, True])
def test_models_overlap_only_if_a_trial_shows_that_they_are_independent(has_dropout, monkeypatch, caplog):
    """On a CPU the models share one generator, so that interleaving them changes their dropout masks."""

    def prepare(model):
        for module in model.modules():
            if isinstance(module, nn.Dropout) and not has_dropout:
                module.p = 0
        return model

    monkeypatch.setattr(trainer_module, "_CONCURRENT_DEVICE_TYPES", ("cpu",))
    trainers = [create_trainer(seed, prepare=prepare, epochs=3) for seed in (1, 0)]
    list(train_concurrently(trainers))
    assert trainers[0].concurrent_count == (1 if has_dropout else 2)
    assert ("one model at a time" in caplog.text) == has_dropout
    assert_equal_weights(trainers[1], train(0, prepare=prepare, epochs=3))


@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_run_equals_an_uninterrupted_one(device, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    expected = train(0, device)
    monkeypatch.setattr(trainer_module, "CHECKPOINT_INTERVAL_SECONDS", 0)
    resume = ResumeFile(tmp_path / "model.resume", "key")
    with pytest.raises(KeyboardInterrupt):
        train(0, device, options={"resume": resume, "after_epoch": interrupt})
    # On this GPU, a new ranking would now select another backend.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(autotune, "_rankings", {})
    monkeypatch.setattr(autotune, "_measure_ranking", lambda *_: ["reference"])
    epochs_run = []
    resumed = train(0, device, options={"resume": resume, "after_epoch": lambda: epochs_run.append(1)})
    assert len(epochs_run) == 1
    assert_equal_weights(resumed, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_short_run_learns_and_its_statistics_match_its_weights(device, precision):
    trainer = train(0, device, precision, epochs=8)
    assert trainer.history.losses[-1] < trainer.history.losses[0] / 2
    assert trainer.model(CLOUDS.to(device)).argmax(1).tolist() == LABELS.tolist()


@pytest.mark.parametrize("is_short", [True, False])
def test_only_a_short_run_reestimates_batch_norm(monkeypatch, is_short):
    assert trainer_module.SHORT_RUN_STEPS < 30 * 9843 // 32  # the published ModelNet40 runs
    monkeypatch.setattr(trainer_module, "SHORT_RUN_STEPS", 4 if is_short else 3)
    torch.manual_seed(0)
    inputs = 5 + 3 * torch.randn(20, 4)
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5), nn.BatchNorm1d(4))
    config = TrainingConfig(3, 20, 0.01, seed=0)
    train_model(
        model, lambda indices: model(inputs[indices]).sin().mean(), np.arange(20), config, CPU, title=""
    )
    weight = 1 if is_short else 1 - 0.9**3
    torch.testing.assert_close(model[0].running_mean, weight * inputs.mean(0))
    torch.testing.assert_close(model[0].running_var, weight * inputs.var(0) + 1 - weight)
    if is_short:  # without dropout
        torch.testing.assert_close(model[2].running_var, model[0].weight.square() * 20 / 19)
    assert model[0].momentum == 0.1
    assert not any(module.training for module in model.modules())


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_frozen_and_unused_parameters_are_unchanged(optimiser):
    def prepare(model):
        model.encoder.shared[3].weight.requires_grad_(False)
        model.encoder.unused = nn.Linear(32, 32)
        return model

    trainer = create_trainer(prepare=prepare, optimiser=optimiser, weight_decay=0.1)
    initial = copy.deepcopy(dict(trainer.model.named_parameters()))
    next(train_concurrently([trainer]))
    unchanged = {
        name for name, value in trainer.model.named_parameters() if torch.equal(value, initial[name])
    }
    assert {name for name in unchanged if "weight" in name} == {
        "encoder.shared.3.weight",
        "encoder.unused.weight",
    }
    with pytest.raises(TumbleError, match="no trainable parameter"):
        create_trainer(prepare=lambda model: model.requires_grad_(False))


def test_a_diverging_run_raises_after_the_others_have_finished():
    trainers = [create_trainer(0, learning_rate=1e30), create_trainer(1)]
    finished = train_concurrently(trainers)
    assert next(finished) is trainers[1]
    with pytest.raises(TumbleError, match=r"seed 0: .* not finite.*learning_rate"):
        next(finished)


@pytest.mark.parametrize("shape", [(40, 100), (100, 40)])
def test_muon_steps_along_the_gradients_singular_vectors(shape):
    torch.manual_seed(0)
    parameters = [torch.zeros(shape, requires_grad=True) for _ in range(3)]
    for parameter in parameters:
        parameter.grad = torch.randn(shape)
    optimizer = Muon(parameters, weight_decay=0)
    optimizer.learning_rate.fill_(0.5)  # 0.2 * sqrt(100) * 0.5 = 1
    optimizer.step()
    for parameter in parameters[:2]:
        left, _, right = torch.linalg.svd(parameter.grad, full_matrices=False)
        core = left.T @ -parameter.detach() @ right.T
        torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
        assert 0.6 < core.diag().min() < core.diag().max() < 1.25
        torch.testing.assert_close(
            -parameter.detach(), orthogonalize(parameter.grad[None])[0], atol=1e-4, rtol=0
        )


def record_correctly(run):
    run()
    return run


def fail_to_record(run):
    run()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("record", "is_used"), [(record_correctly, True), (fail_to_record, False), (lambda run: int, False)]
)
def test_a_graph_is_used_only_if_correct_and_never_changes_the_result(record, is_used):
    """Stubs for a CUDA graph: one that works, one that can't be captured, one that does nothing."""
    inputs = torch.linspace(-1, 1, 40).view(10, 4)
    states = []
    for is_captured in (False, True):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 1))
        optimizer = AdamW(list(model.parameters()), 0)
        step = TrainingStep(
            model, lambda rows, model=model: model(inputs[rows]).square().mean(), optimizer, CPU
        )
        if is_captured:
            assert step.capture([torch.arange(4)], record) == is_used
        torch.manual_seed(1)
        for indices in torch.arange(10).flip(0).split(4):  # the last is shorter than the recorded batch
            step(torch.tensor(0.01), indices)
        states.append(step.get_state())
    torch.testing.assert_close(*states, rtol=0, atol=0)


HOOKS = {
    "synchronization": lambda clouds: clouds * float(clouds.abs().max() > 0),
    "host randomness": lambda clouds: clouds * float(torch.rand(()) + 0.5),
    "illegal call": lambda clouds: torch.cuda.synchronize() or clouds,
}


@requires_cuda
@pytest.mark.parametrize("cause", HOOKS)
def test_a_network_that_cannot_be_captured_trains_eagerly_beside_one_that_can(cause, caplog):
    def prepare(model):
        model.register_forward_pre_hook(lambda module, arguments: HOOKS[cause](*arguments))
        return model

    trainers = [create_trainer(0, "cuda", prepare=prepare, epochs=12), create_trainer(1, "cuda", epochs=12)]
    list(train_concurrently(trainers))
    assert caplog.text.count("without a CUDA graph") == 1
    torch.cuda.empty_cache()
    assert_equal_weights(trainers[0], train(0, "cuda", prepare=prepare, epochs=12))
    assert_equal_weights(trainers[1], train(1, "cuda", epochs=12))
