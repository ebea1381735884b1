"""Classifiers on fixed embeddings (n, D). Each sees only the training split, and validates within it."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tumble.data.holdout import split_holdout
from tumble.errors import TumbleError
from tumble.models.heads import build_mlp_head
from tumble.runtime.device import DeviceContext
from tumble.training.config import TrainingConfig
from tumble.training.optimizers import LBFGS
from tumble.training.trainer import train_model

VALIDATION_FRACTION = 0.1
# L2 penalties, on half the sum of squared weights, in descending order.
PENALTIES = [10 ** (-exponent / 2) for exponent in range(2, 15)]
# More principal axes didn't raise the three-layer probe's validation accuracy, and cost most of its time.
_MLP_AXIS_COUNT = 256
_GRAM_BLOCK_WIDTH = 256


def _split_validation(
    labels: Tensor, seed: int, families: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation indices. A family stays on one side, since duplicates reward overfitting."""
    try:
        return split_holdout(labels.cpu().numpy(), VALIDATION_FRACTION, seed, families)
    except TumbleError:  # each class is a single family
        return split_holdout(labels.cpu().numpy(), VALIDATION_FRACTION, seed)


def compute_standardization(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (D,), and the scale (D,) that gives each varying feature of `embeddings` unit variance."""
    deviation, mean = torch.std_mean(embeddings, 0, correction=0)
    return mean, torch.where(deviation > 1e-6 * deviation.max(), 1 / deviation, 0)


def _compute_lower_gram(rows: Tensor) -> Tensor:
    """`rows.T @ rows` on and below the diagonal, which is all that `eigh` reads, in half the time."""
    width = rows.shape[1]
    gram = rows.new_zeros(width, width)
    for start in range(0, width, _GRAM_BLOCK_WIDTH):
        stop = start + _GRAM_BLOCK_WIDTH
        gram[start:stop, :stop] = rows[:, start:stop].T @ rows[:, :stop]
    return gram


class _PrincipalAxes:
    """The basis in which both probes are fitted, in ascending order of variance."""

    def __init__(self, embeddings: Tensor, standardize: bool, max_count: int | None = None) -> None:
        self.mean = embeddings.mean(0)
        scale = compute_standardization(embeddings)[1] if standardize else torch.ones_like(self.mean)
        # Dead ReLUs give constant features, on which eigh can return NaN without an error.
        is_varying = (embeddings.amax(0) > embeddings.amin(0)) & (scale > 0)
        blocks = (((block - self.mean) * scale)[:, is_varying].double() for block in embeddings.split(4096))
        if len(embeddings) < is_varying.sum():  # the shapes' Gram matrix is then the smaller eigenproblem
            centered = torch.cat(list(blocks))
            variances, coefficients = torch.linalg.eigh(centered @ centered.T / len(embeddings))
            axes = nn.functional.normalize(centered.T @ coefficients, dim=0)
        else:
            variances, axes = torch.linalg.eigh(sum(map(_compute_lower_gram, blocks)) / len(embeddings))
        # With fewer shapes than features, most axes hold only rounding error. Weights on them leave the
        # training loss unchanged and corrupt new shapes' logits. Detecting those axes needs float64.
        indices = (variances > 1e-10 * variances.sum()).nonzero()[-(max_count or len(scale)) :, 0]
        self.variances = variances[indices].to(scale.dtype)
        self.axes = scale.new_zeros(len(scale), len(indices))
        self.axes[is_varying] = axes[:, indices].to(scale.dtype) * scale[is_varying, None]

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) @ self.axes

    def build_layer(self, weight: Tensor, bias: Tensor) -> nn.Linear:
        """The layer on embeddings that equals `weight` and `bias` on their projections."""
        layer = nn.Linear(len(self.mean), len(bias), device=bias.device)
        weight = weight @ self.axes.T
        layer.load_state_dict({"weight": weight, "bias": bias - weight @ self.mean})
        return layer


class _LogisticRegression:
    """Logistic regression along principal axes of these variances, where L-BFGS is easy to precondition."""

    def __init__(self, variances: Tensor, class_count: int) -> None:
        self.variances = variances
        self.weight = variances.new_zeros(class_count, len(variances))
        self.bias = variances.new_zeros(class_count)

    def fit(self, features: Tensor, labels: Tensor, penalty: float) -> None:
        """Minimize the loss under `penalty`, starting from the current weights."""
        curvature = 0.25 / len(self.bias)  # about that of the loss in one logit, near convergence
        weight_scale = (curvature * self.variances + penalty).rsqrt()
        bias_scale = curvature**-0.5
        scaled_weight = (self.weight / weight_scale).requires_grad_()
        scaled_bias = (self.bias / bias_scale).requires_grad_()
        optimizer = LBFGS(
            [scaled_weight, scaled_bias],
            max_iter=300,
            history_size=10,
            tolerance_change=1e-5,
            line_search_fn="strong_wolfe",
        )

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            weight = scaled_weight * weight_scale
            logits = nn.functional.linear(features, weight, scaled_bias * bias_scale)
            loss = cross_entropy(logits, labels) + penalty / 2 * weight.square().sum()
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        self.weight = scaled_weight.detach() * weight_scale
        self.bias = scaled_bias.detach() * bias_scale


def fit_linear_probe(
    embeddings: Tensor,
    labels: Tensor,
    class_count: int,
    seed: int,
    standardize: bool = True,
    families: np.ndarray | None = None,
) -> nn.Linear:
    """Logistic regression, with the penalty of least validation loss, then refitted on every shape.

    Args:
        embeddings: (n, D).
        labels: (n,) integers below `class_count`.
        class_count: The number of logits.
        seed: Of the validation split.
        standardize: Whether each feature is scaled to unit variance before the penalty applies.
        families: (n,) equal for shapes that the validation split must keep on one side.
    """
    basis = _PrincipalAxes(embeddings, standardize)
    model = _LogisticRegression(basis.variances, class_count)
    train_indices, validation_indices = _split_validation(labels, seed, families)
    order = np.concatenate([train_indices, validation_indices])
    features = basis.project_embeddings(embeddings[order])
    labels = labels[order]
    train_count = len(train_indices)
    solutions: list[tuple[float, float, Tensor, Tensor]] = []
    for penalty in PENALTIES:
        model.fit(features[:train_count], labels[:train_count], penalty)
        logits = nn.functional.linear(features[train_count:], model.weight, model.bias)
        loss = float(cross_entropy(logits, labels[train_count:]))
        if solutions and loss > solutions[-1][0]:
            break
        solutions.append((loss, penalty, model.weight, model.bias))
    _, penalty, model.weight, model.bias = solutions[-1]
    model.fit(features, labels, penalty)
    return basis.build_layer(model.weight, model.bias)


def build_probe_head(probe: str, width: int, class_count: int) -> nn.Module:
    """Sanghi and Jayaraman's "linear" or "mlp" classifier. Their "Dropout(0.8)" is read as a keep rate."""
    if probe == "linear":
        return nn.Linear(width, class_count)
    return build_mlp_head(width, class_count, 0.2, nn.LeakyReLU)


def fit_mlp_probe(
    embeddings: Tensor,
    labels: Tensor,
    class_count: int,
    seed: int,
    device_context: DeviceContext,
    families: np.ndarray | None = None,
) -> nn.Module:
    """The three-layer classifier on the embeddings' main axes, at its epoch of best validation accuracy.

    The arguments are those of `fit_linear_probe`.
    """
    basis = _PrincipalAxes(embeddings, standardize=True, max_count=_MLP_AXIS_COUNT)
    features = basis.project_embeddings(embeddings)
    train_indices, validation_indices = _split_validation(labels, seed, families)
    torch.manual_seed(seed)
    head: Any = build_probe_head("mlp", features.shape[1], class_count).to(device_context.device)
    best_accuracy = -1.0
    best_state = head.state_dict()

    @torch.no_grad()
    def keep_best_state() -> None:
        nonlocal best_accuracy, best_state
        predictions = head.eval()(features[validation_indices]).argmax(1)
        accuracy = float((predictions == labels[validation_indices]).float().mean())
        if accuracy >= best_accuracy:
            best_accuracy = accuracy
            best_state = copy.deepcopy(head.state_dict())

    epoch_count = int(np.clip(125_000 // len(train_indices), 6, 45))
    train_model(
        head,
        lambda indices: cross_entropy(head(features[indices]), labels[indices], label_smoothing=0.1),
        train_indices,
        TrainingConfig(epoch_count, batch_size=128, learning_rate=4e-3, seed=seed, warm_up=0.1),
        device_context,
        title="Three-layer probe",
        after_epoch=keep_best_state,
    )
    head.load_state_dict(best_state)
    head[0] = basis.build_layer(head[0].weight.detach(), head[0].bias.detach())
    return head
