"""Type II tests of a linear model's terms, by statsmodels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from statsmodels.multivariate.manova import MANOVA
from statsmodels.regression.linear_model import OLS

from imgphyto.stats.angles import Floats

Terms = dict[tuple[str, ...], Floats]


class Hypothesis(NamedTuple):
    """That the first `df` columns of an orthonormal `basis` explain none of `y`."""

    term: str
    y: Floats
    basis: Floats
    df: int

    @property
    def df_residual(self) -> int:
        return len(self.y) - self.basis.shape[1]

    @property
    def contrast(self) -> Floats:
        return np.eye(self.df, self.basis.shape[1])

    @property
    def residuals(self) -> Floats:
        return self.y - self.basis @ (self.basis.T @ self.y)


def hypotheses(terms: Terms, y: Floats, groups: NDArray[np.intp]) -> Iterator[Hypothesis]:
    """Set up each term's test in its stratum, as in a split-plot design.

    A term that is the same throughout each group is tested on the groups' means. One that varies
    within groups is tested with the groups as blocks.
    """
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    between = {
        t: block[first] for t, block in terms.items() if (block == block[first][codes]).all()
    }
    means = pd.DataFrame(y).groupby(codes).mean().to_numpy()
    for term in terms:
        if term in between:
            yield _hypothesis(term, between, means, np.ones((len(first), 1)))
        else:
            within = {name: _within(block, codes) for name, block in terms.items()}
            deviations = _within(y, codes)
            yield _hypothesis(term, within, deviations, np.empty((len(deviations), 0)))


def f_test(hypothesis: Hypothesis) -> dict[str, Any]:
    """Test one response."""
    fit = OLS(hypothesis.y[:, 0], hypothesis.basis, hasconst=True).fit()
    test = fit.f_test(hypothesis.contrast)
    explained = (fit.params[: hypothesis.df] ** 2).sum()
    return {
        "sum_of_squares": explained,
        "f": float(test.fvalue),
        "p": float(test.pvalue),
        "partial_eta2": explained / (explained + fit.ssr),
    }


def multivariate_test(hypothesis: Hypothesis) -> dict[str, Any]:
    """Test all responses at once. F and p are those of Pillai's trace, the most robust."""
    model = MANOVA(hypothesis.y, hypothesis.basis, hasconst=True)
    table = model.mv_test([("term", hypothesis.contrast)]).results["term"]["stat"].astype(float)
    pillai = table.loc["Pillai's trace"]
    return {
        "pillai": pillai["Value"],
        "wilks": table.loc["Wilks' lambda", "Value"],
        "df": pillai["Num DF"],
        "df_residual": pillai["Den DF"],
        "f": pillai["F Value"],
        "p": pillai["Pr > F"],
    }


def _within(values: Floats, codes: NDArray[np.intp]) -> Floats:
    """Return Helmert's contrasts in each group: each row against the mean of those before it.

    Fitting them equals fitting a column for each group, whose time grows as the groups cubed.
    """
    rows = pd.DataFrame(values)
    rows -= rows.groupby(codes).transform("first")  # What is constant becomes exactly zero.
    before = rows.groupby(codes).cumcount().to_numpy()
    contrasts = (rows.mul(before + 1, axis=0) - rows.groupby(codes).cumsum()).to_numpy()
    return contrasts[before > 0] / np.sqrt(before * (before + 1))[before > 0, None]


def _hypothesis(term: tuple[str, ...], terms: Terms, y: Floats, constant: Floats) -> Hypothesis:
    """Credit a term with what it adds to all that do not contain it.

    A basis stays of full rank when cells are empty, where a formula's design matrix does not.
    """
    others = [block for other, block in terms.items() if not set(term) <= set(other)]
    before = _added(np.hstack([constant, *others]), np.empty((len(y), 0)))
    own = _added(terms[term], before)
    after = _added(np.hstack(list(terms.values())), np.hstack([before, own]))
    return Hypothesis("*".join(term), y, np.hstack([own, before, after]), own.shape[1])


def _added(columns: Floats, basis: Floats) -> Floats:
    """Return an orthonormal basis of what `columns` add to `basis`."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    directions, sizes, _ = np.linalg.svd(columns - basis @ (basis.T @ columns), full_matrices=False)
    return directions[:, sizes > 1e-8]
