import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.estimator_checks import check_estimator

from imgphyto.learn.pls import PLS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(30, 6)) * [1, 2, 3, 4, 5, 6] + 10
Y = X @ RANDOM.normal(size=(6, 3)) + RANDOM.normal(size=(30, 3))


def test_follows_the_scikit_learn_contract():
    check_estimator(PLS(), on_skip=None)


@pytest.mark.parametrize("scale", [True, False])
def test_every_number_of_components_agrees_with_nipals(scale):
    each = PLS(4, scale_x=scale, scale_y=scale).fit(X, Y).predict_each(X)
    for count in range(1, 5):
        nipals = PLSRegression(count, scale=scale, tol=1e-22, max_iter=10_000).fit(X, Y)
        np.testing.assert_allclose(each[count], nipals.predict(X), atol=1e-6)


def test_all_components_give_least_squares():
    solution = np.linalg.lstsq(np.column_stack([np.ones(30), X]), Y)[0]
    model = PLS(6).fit(X, Y)
    np.testing.assert_allclose(np.vstack([model.intercept_, model.coef_.T]), solution, atol=1e-9)


def test_repeated_and_constant_columns_add_no_components():
    model = PLS(5).fit(np.column_stack([X[:, :2], X[:, :2], np.full(30, 0.1)]), Y)
    assert model.weights_.shape == (5, 2)
    assert not model.coef_[:, -1].any()
