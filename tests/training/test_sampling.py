import numpy as np
import torch

from tumble.runtime.device import DeviceContext
from tumble.training.config import TrainingConfig
from tumble.training.sampling import resample_systematically
from tumble.training.trainer import train_model


def test_counts_are_the_rounded_expectations_and_are_unbiased():
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=50)
    expected = 50 * weights / weights.sum()
    counts = np.array([np.bincount(resample_systematically(weights, rng), minlength=50) for _ in range(2000)])
    assert (np.abs(counts - expected) < 1).all()
    np.testing.assert_allclose(counts.mean(0), expected, atol=0.05)


def test_an_epoch_draws_its_samples_by_their_weights():
    model = torch.nn.Linear(1, 1)
    batches = []

    def compute_loss(indices):
        batches.append(indices)
        return model(indices[:, None].float()).mean()

    config = TrainingConfig(epochs=1, batch_size=4, learning_rate=0.1, seed=0)
    device_context = DeviceContext(torch.device("cpu"))
    weights = np.array([3, 1, 1e-9, 1e-9])
    train_model(
        model, compute_loss, np.arange(10, 14), config, device_context, title="", sample_weights=weights
    )
    assert sorted(batches[0].tolist()) == [10, 10, 10, 11]
