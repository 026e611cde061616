import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

from metaclean.encoders.losses import hfmca_loss, simclr_loss


@given(st.integers(2, 6), st.floats(0.02, 1), st.integers(0, 99))
def test_simclr_is_the_papers_sum_over_all_other_views(n, temperature, seed):
    views = np.random.default_rng(seed).normal(size=(2 * n, 5))
    unit = views / np.linalg.norm(views, axis=1, keepdims=True)
    terms = []
    for i in range(2 * n):
        others = sum(np.exp(unit[i] @ unit[k] / temperature) for k in range(2 * n) if k != i)
        terms.append(-np.log(np.exp(unit[i] @ unit[(i + n) % (2 * n)] / temperature) / others))
    loss = simclr_loss(*torch.tensor(views).split(n), temperature)
    assert loss.item() == pytest.approx(np.mean(terms), abs=1e-9)


@given(st.integers(2, 4), st.integers(2, 12), st.integers(1, 16), st.integers(0, 99))
def test_hfmca_sums_over_canonical_correlations(n_views, n_graphs, size, seed):
    rng = np.random.default_rng(seed)
    low, high = rng.normal(1, 1, (n_views, n_graphs, size)), rng.random((n_graphs, size))

    def whitener(rows):
        return fractional_matrix_power(rows.T @ rows / len(rows) + 1e-3 * np.eye(size), -0.5)

    cross = np.einsum("bi,tbj->ij", high, low) / (n_views * n_graphs)
    singular = np.linalg.svdvals(whitener(high) @ cross @ whitener(low.reshape(-1, size)))
    loss = hfmca_loss(torch.tensor(low), torch.tensor(high)).item()
    assert loss == pytest.approx(np.log(1 - singular**2).sum(), rel=1e-5, abs=1e-6)
    assert loss <= 0
