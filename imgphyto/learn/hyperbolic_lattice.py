"""The tiling of the Poincare disk by equilateral triangles, on which an H2SOM lives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]


class Lattice(NamedTuple):
    positions: Points
    """The nodes, ring by ring, and by angle within a ring."""
    ring: NDArray[np.intp]
    steps: NDArray[np.float64]
    """The hyperbolic distance between every two nodes, in edge lengths."""

    @property
    def is_child(self) -> NDArray[np.bool_]:
        """True at [parent, child]. Neighbours on a ring share a child, so this is no tree."""
        return np.isclose(self.steps, 1) & (self.ring[:, None] + 1 == self.ring)


def hyperbolic_lattice(neighbours: int, rings: int) -> Lattice:
    """Lay out a root and `rings` rings of nodes, with `neighbours` triangles around each node."""
    if neighbours < 7 or rings < 1:
        raise ValueError("A hyperbolic lattice needs at least 7 neighbours and 1 ring.")
    turns = np.exp(2j * np.pi * np.arange(neighbours) / neighbours)
    layers = [np.zeros(1, complex), np.sqrt(1 - 4 * np.sin(np.pi / neighbours) ** 2) * turns]
    edge = hyperbolic_distances(layers[0], layers[1])[0, 0]
    for _ in range(rings - 1):
        inner, outer = layers[-2:]
        parents = inner[hyperbolic_distances(outer, inner).argmin(axis=1)]
        # Move each node to the centre, turn its parent about it, and move back.
        found = _shift(_shift(parents, -outer)[:, None] * turns, outer[:, None]).ravel()
        pool = np.concatenate([inner, outer, found])
        is_first = (hyperbolic_distances(pool, pool) < edge / 2).argmax(axis=1) == range(len(pool))
        fresh = found[is_first[-len(found) :]]
        layers.append(fresh[np.argsort((np.angle(fresh) + 1e-9) % (2 * np.pi))])
    positions = np.concatenate(layers)
    ring = np.repeat(np.arange(rings + 1), [len(layer) for layer in layers])
    return Lattice(positions, ring, hyperbolic_distances(positions, positions) / edge)


def hyperbolic_distances(a: Points, b: Points) -> NDArray[np.float64]:
    return 2 * np.arctanh(np.abs(_shift(b, -a[:, None])))


def _shift(points: Points, by: Points) -> Points:
    """The Moebius translation that takes the centre to `by`."""
    return (points + by) / (1 + by.conj() * points)
