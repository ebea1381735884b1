import numpy as np
import torch

from tumble.training.probes import _PrincipalAxes


def test_principal_variances_equal_numpys_across_several_blocks():
    embeddings = np.random.default_rng(0).normal(size=(700, 600)).cumsum(1)
    expected = np.linalg.eigvalsh(np.cov(embeddings.T, bias=True))
    np.testing.assert_allclose(_PrincipalAxes(torch.tensor(embeddings), False).variances, expected, rtol=1e-6)
