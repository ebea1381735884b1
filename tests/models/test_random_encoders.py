import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from tumble.data.holdout import split_holdout
from tumble.models.encoders.random import build_random_encoder, freeze_statistics
from tumble.ops.dispatch import use_backend
from tumble.runtime.device import DeviceContext
from tumble.studies.random_encoders import encoder_specs
from tumble.studies.random_encoders.scoring import compute_cluster_agreement
from tumble.training import probes

VARIANTS = [("linset-nn", "none", 1), ("deepsets", "none", 3)] + [
    ("pointnet", norm, depth) for norm in ("batch", "instance", "layer", "none") for depth in (1, 2, 5)
]


def compute_by_definition(encoder, name, norm, clouds):
    """The encoder written out on (B, N, C), with `clouds` as the whole training set."""
    rows = clouds
    for conv in (module for module in encoder if isinstance(module, nn.Conv1d)):
        rows = nn.functional.linear(
            rows - rows.amax(1, keepdim=True) if name == "deepsets" else rows, conv.weight[:, :, 0], conv.bias
        )
        if dimensions := {"batch": (0, 1), "instance": (1,), "layer": (2,), "none": ()}[norm]:
            rows = (rows - rows.mean(dimensions, keepdim=True)) / (
                rows.var(dimensions, correction=0, keepdim=True) + 1e-5
            ).sqrt()
        rows = {"pointnet": rows.relu(), "deepsets": rows.tanh(), "linset-nn": rows}[name]
    return rows.amax(1)


@pytest.mark.parametrize(("name", "norm", "depth"), VARIANTS)
@torch.no_grad()
def test_an_encoder_equals_its_definition_whatever_the_order_or_batch(name, norm, depth):
    torch.manual_seed(0)
    clouds = (torch.randn(7, 53, 3) * torch.rand(7, 1, 3)).double()
    encoder = build_random_encoder(name, norm, depth, "glorot", seed=3).double()
    freeze_statistics(encoder, lambda: clouds.split(3))
    expected = compute_by_definition(encoder, name, norm, clouds)
    assert expected.shape == (7, 1024)
    assert sum(isinstance(module, nn.Conv1d) for module in encoder) == depth
    torch.testing.assert_close(encoder(clouds), expected)
    torch.testing.assert_close(encoder(clouds[:, torch.randperm(53)]), expected)
    torch.testing.assert_close(encoder(clouds[2:3]), expected[2:3])
    with use_backend("reference"):
        torch.testing.assert_close(encoder(clouds), expected)


@pytest.mark.parametrize(
    ("init", "deviation"),
    [("glorot", (2 / 1152) ** 0.5), ("he", (2 / 128) ** 0.5), ("uniform", 0.1 / 3**0.5), ("normal", 0.1)],
)
def test_initialisations_have_their_variance_and_follow_the_seed(init, deviation):
    weights = [
        build_random_encoder("pointnet", "none", 2, init, seed)[3].weight.detach() for seed in (0, 0, 1)
    ]
    assert float(weights[0].std()) == pytest.approx(deviation, rel=0.01)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])


def generate_blobs(count, separation):
    """Four classes, in features of very unequal scale; the last is constant."""
    rng = np.random.default_rng(0)
    labels = np.arange(count) % 4
    features = (separation * np.eye(4, 12)[labels] + rng.normal(size=(count, 12))) * np.logspace(
        -2, 1, 12
    ) + 1
    features[:, -1] = 5
    return torch.tensor(features).float(), torch.tensor(labels)


def test_the_linear_probe_reaches_scikit_learns_optimum(monkeypatch):
    monkeypatch.setattr(probes, "PENALTIES", [0.01])
    x, y = generate_blobs(400, 1.5)
    standardized = ((x - x.mean(0)) / x.std(0, correction=0)).nan_to_num().numpy()
    reference = LogisticRegression(alpha=0.01 * 400, tol=1e-8).fit(standardized, y)
    actual = probes.fit_linear_probe(x, y, 4, seed=0)(x).softmax(1).detach()
    np.testing.assert_allclose(actual, reference.predict_proba(standardized), atol=0.02)


@pytest.mark.parametrize("probe", ["linear", "mlp"])
@pytest.mark.parametrize(("shuffled", "expected"), [(False, 1.0), (True, 0.25)])
def test_a_probe_learns_real_labels_and_scores_chance_on_shuffled_ones(probe, shuffled, expected):
    x, y = generate_blobs(2200, 6)
    y = y[np.random.default_rng(1).permutation(len(y))] if shuffled else y
    arguments = (x[:200], y[:200], 4, 0)
    cpu = DeviceContext(torch.device("cpu"))
    model = (
        probes.fit_linear_probe(*arguments) if probe == "linear" else probes.fit_mlp_probe(*arguments, cpu)
    )
    assert float((model(x[200:]).argmax(1) == y[200:]).float().mean()) == pytest.approx(expected, abs=0.04)


def test_copies_of_training_shapes_do_not_make_the_linear_probe_overconfident():
    torch.manual_seed(0)
    x, y, families = torch.randn(400, 60), torch.arange(400) % 2, np.arange(300) % 100
    with_copies = probes.fit_linear_probe(x[families], y[families], 2, seed=0, families=families)
    without_copies = probes.fit_linear_probe(x[:100], y[:100], 2, seed=0)
    torch.testing.assert_close(with_copies(x).softmax(1), without_copies(x).softmax(1), atol=0.02, rtol=0)


def test_the_linear_probe_works_where_each_class_is_one_family():
    x, y = generate_blobs(200, 6)
    probe = probes.fit_linear_probe(x[:100], y[:100], 4, seed=0, families=y[:100].numpy())
    assert (probe(x[100:]).argmax(1) == y[100:]).float().mean() > 0.95


@pytest.mark.parametrize("varying_count", [0, 12])
def test_the_linear_probe_ignores_dead_features(varying_count):
    x, y = generate_blobs(200, 6)
    x[:, varying_count:] = 3
    padded = torch.cat([x, torch.zeros(200, 400)], 1)
    actual = probes.fit_linear_probe(padded, y, 4, seed=0)(padded).softmax(1).detach()
    expected = (
        probes.fit_linear_probe(x, y, 4, seed=0)(x).softmax(1).detach()
        if varying_count
        else torch.full((200, 4), 0.25)
    )
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("seed", range(4))
def test_the_linear_probe_generalises_from_fewer_shapes_than_features(seed):
    torch.manual_seed(seed)
    y = torch.arange(315) % 3
    x = ((3 * torch.eye(3, 40)[y] + 0.5 * torch.randn(315, 40)) @ torch.randn(40, 1500)).relu()
    probe = probes.fit_linear_probe(x[:15], y[:15], 3, seed)
    mean, scale = probes.compute_standardization(x[:15])
    standardized = (x - mean) * scale
    reference = LogisticRegression().fit(standardized[:15], y[:15]).score(standardized[15:], y[15:])
    assert float((probe(x[15:]).argmax(1) == y[15:]).float().mean()) > reference - 0.03
    # The optimum of a penalised linear model lies in the span of its standardised training shapes.
    span = standardized[:15, scale > 0].double()
    weight = (probe.weight.detach() / scale)[:, scale > 0].double()
    assert (weight - weight @ torch.linalg.pinv(span, rtol=1e-5) @ span).norm() < 1e-3 * weight.norm()


def test_clusters_agree_only_with_the_labels_that_made_them():
    labels = np.arange(300) % 3
    embeddings = 20 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(300, 3))
    assert compute_cluster_agreement(embeddings, labels, 0) == pytest.approx(1)
    assert compute_cluster_agreement(embeddings, np.sort(labels), 0) == pytest.approx(0, abs=0.02)


def test_a_holdout_is_stratified_and_keeps_a_single_shape_for_training():
    labels = np.repeat([0, 1, 2], [100, 3, 1])
    train_indices, validation_indices = split_holdout(labels, 0.1, seed=0)
    assert sorted([*train_indices, *validation_indices]) == list(range(104))
    assert np.bincount(labels[validation_indices], minlength=3).tolist() == [10, 1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_a_holdout_never_splits_a_family_or_empties_a_class(seed):
    rng = np.random.default_rng(seed)
    families = np.concatenate([rng.integers(30, size=90), [30] * 10])
    labels = np.concatenate([(families[:90] + (rng.random(90) < 0.1)) % 3, [3] * 10])  # some span two classes
    train_indices, validation_indices = split_holdout(labels, 0.2, seed, families)
    assert not set(families[train_indices]) & set(families[validation_indices])
    assert (set(labels[train_indices]), set(labels[validation_indices])) == ({0, 1, 2, 3}, {0, 1, 2})


@pytest.mark.parametrize("seed", range(5))
def test_a_large_family_is_not_held_out_where_small_ones_will_do(seed):
    labels, families = np.arange(200) % 2, np.arange(200).clip(max=40)  # 160 shapes are one family
    assert np.bincount(labels[split_holdout(labels, 0.05, seed, families)[1]]).tolist() == [5, 5]
    labels, families = np.zeros(100, int), np.repeat([0, 1], [70, 30])
    assert set(families[split_holdout(labels, 0.05, seed, families)[1]]) == {1}


@pytest.mark.parametrize("seed", range(5))
def test_no_family_dominates_a_holdout(seed):
    families = np.concatenate([np.arange(100), np.repeat(np.arange(100, 110), 15)])  # each fits into the 25
    _, validation_indices = split_holdout(np.zeros(250, int), 0.1, seed, families)
    assert len(set(families[validation_indices])) == len(validation_indices) == 25


@pytest.mark.parametrize(("shape_count", "expected"), [(200, 20), (5000, 500), (8000, 500), (20_000, 1000)])
def test_the_default_holdout_shrinks_on_large_data(shape_count, expected):
    assert len(split_holdout(np.arange(shape_count) % 2, None, 0)[1]) == expected


def test_a_variant_in_two_tables_is_computed_once():
    config = {
        "encoder_tables": ["architectures", "depth", "clustering"],
        "encoders": ["linset"],
        "encoder_norms": [],
        "encoder_depths": [1],
        "encoder_init": "he",
        "probes": ["linear", "mlp"],
        "full_epochs": 0,
    }
    assert {
        variant.name: measures
        for variant, measures in encoder_specs.group_measures_by_variant(config).items()
    } == {
        "pointnet_instance_1_he_aligned": ["ami", "linear", "mlp"],
        "pointnet_none_1_he_aligned": ["linear"],
    }
