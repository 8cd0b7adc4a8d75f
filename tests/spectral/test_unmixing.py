import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize, nnls

from imgphyto.records.errors import InputError
from imgphyto.spectral.unmixing import CONSTRAINTS, entangled, solve_mixtures


def general_solver(spectrum, pure, constraint):
    sums = [{"type": "eq", "fun": lambda a: a.sum() - 1, "jac": np.ones_like}]
    return minimize(
        lambda a: (((a @ pure - spectrum) ** 2).sum(), 2 * pure @ (a @ pure - spectrum)),
        np.full(len(pure), 1 / len(pure)),
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * len(pure) if constraint in ("non-negative", "full") else None,
        constraints=sums if constraint in ("sum-to-one", "full") else (),
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@given(seed=st.integers(0, 10**6), members=st.integers(1, 8))
def test_every_constraint_equals_a_general_solver(constraint, seed, members):
    random = np.random.default_rng(seed)
    pure = random.random((members, 12)) * random.uniform(0.3, 3, (members, 1))
    mixed = random.normal(0.2, 0.6, (2, members)) @ pure + random.normal(0, 0.1, (2, 12))
    expected = [general_solver(spectrum, pure, constraint) for spectrum in mixed]
    assert_allclose(solve_mixtures(mixed, pure, constraint=constraint), expected, atol=1e-5)


def test_nearly_alike_endmembers_on_very_different_scales_equal_nnls():
    random = np.random.default_rng(0)
    shapes = np.exp(-0.5 * ((np.arange(100) - np.arange(35, 66, 6)[:, None]) / 12) ** 2)
    scales = np.logspace(-6, 6, len(shapes))
    mixed = random.normal(random.dirichlet([0.3] * 6, 300) @ shapes, 0.02)
    expected = [nnls(shapes.T, spectrum)[0] for spectrum in mixed]
    assert_allclose(solve_mixtures(mixed, shapes * scales[:, None]) * scales, expected, atol=1e-7)


def test_the_sum_stands_in_for_one_band():
    pure = np.array([[1.0, 0], [0, 1], [1, 1]])
    assert_allclose(solve_mixtures([0.7, 0.8], pure, constraint="full"), [[0.2, 0.3, 0.5]])


def test_gaps_are_left_out_and_too_many_give_no_answer():
    pure = np.random.default_rng(0).random((3, 10))
    mixed = np.tile([1, 0, 2] @ pure, (4, 1))
    mixed[1, :5] = mixed[2, 2:] = mixed[3] = np.nan
    expected = [[1, 0, 2]] * 2 + [[np.nan] * 3] * 2
    assert_allclose(solve_mixtures(mixed, pure), expected, atol=1e-9)


def test_the_best_pair_is_found_in_a_library_larger_than_the_bands():
    pure = np.random.default_rng(0).random((8, 5))
    amounts = np.zeros((2, 8))
    amounts[0, [1, 6]], amounts[1, [2, 3]] = (0.75, 0.25), (3, 1)
    assert_allclose(solve_mixtures(amounts @ pure, pure, best=2), amounts, atol=1e-9)


def test_too_many_subsets_are_refused():
    with pytest.raises(InputError, match="subsets"):
        solve_mixtures(np.ones(50), np.eye(50), best=10)


def test_collinear_endmembers_are_named_and_the_others_are_not():
    pure = np.random.default_rng(0).random((5, 20))
    assert not len(entangled(pure))
    pure[4] = 2 * pure[0] + pure[2]
    assert entangled(pure).tolist() == [0, 2, 4]
