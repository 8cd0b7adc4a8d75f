"""How many principal components stand above the noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc


def significant_components(matrix: NDArray[np.float64], *, alpha: float = 0.05) -> int:
    """Count components until Bartlett's test finds the remaining eigenvalues equal.

    The test needs the same noise in every entry. The longer side of `matrix` is taken as the
    observations, and nothing is centred.
    """
    eigenvalues = np.linalg.svd(matrix, compute_uv=False) ** 2
    eigenvalues = np.maximum(eigenvalues, 1e-20 * eigenvalues[0])
    for kept in range(len(eigenvalues) - 1):
        rest = eigenvalues[kept:]
        m = len(rest)
        observations = max(matrix.shape) - 1 - kept - (2 * m**2 + m + 2) / (6 * m)
        statistic = observations * (m * np.log(rest.mean()) - np.log(rest).sum())
        if chdtrc((m + 2) * (m - 1) / 2, max(statistic, 0)) > alpha:
            return kept
    return len(eigenvalues) - 1
