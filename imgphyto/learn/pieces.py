"""Rows taken a piece at a time, which bounds the memory of a kernel matrix."""

import numpy as np


def in_pieces(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split into views of up to `size` rows. No rows give one empty piece."""
    return np.split(rows, range(size, len(rows), size))
