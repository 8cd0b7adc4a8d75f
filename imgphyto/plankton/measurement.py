"""Measuring a piece of a batch: the work that a worker does.

Names imported `as` themselves are those of the methods that `imgphyto.plankton` offers too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.features import networks
from imgphyto.features.catalogue import FEATURE_NAMES as FEATURE_NAMES
from imgphyto.features.catalogue import PAPER_NAMES as PAPER_NAMES
from imgphyto.features.catalogue import V4_NAMES as V4_NAMES
from imgphyto.features.catalogue import measure_particles
from imgphyto.features.networks import Backbone
from imgphyto.features.structure import NAMES as STRUCTURE_NAMES
from imgphyto.features.structure import measure_structure
from imgphyto.features.views import views
from imgphyto.plankton.imported import ImportedNetwork
from imgphyto.plankton.inputs import Images, Picture, pictures_of
from imgphyto.records.errors import Skipped
from imgphyto.records.particle import Particle as Particle
from imgphyto.segment.particles import find_particle as find_particle
from imgphyto.segment.particles import segment_particles

# Images of so many pixels in all are measured together, and stay in the processor's cache.
_GROUP_PX = 200_000


@dataclass(frozen=True)
class Measured:
    ids: list[str]
    samples: list[str]
    names: list[str]
    values: NDArray[np.float64]
    skipped: list[Skipped]

    def columns(self, names: list[str]) -> NDArray[np.float64]:
        if names == self.names:
            return self.values
        return self.values.take(_places(tuple(self.names), tuple(names)), axis=1)


@lru_cache(maxsize=8)
def _places(names: tuple[str, ...], wanted: tuple[str, ...]) -> NDArray[np.intp]:
    place = {name: column for column, name in enumerate(names)}
    return np.array([place[name] for name in wanted], np.intp)


class ImageNetwork(Protocol):
    """A network whose outputs are measured like any other feature."""

    @property
    def names(self) -> list[str]:
        """Its columns."""

    def view(self, pixels: NDArray[np.uint8]) -> Any:
        """What it is to see of one image."""

    def __call__(self, views: list[Any]) -> NDArray[np.floating]:
        """A row of `names` for each view."""


@dataclass(frozen=True)
class _Embedding:
    backbone: Backbone

    @property
    def names(self) -> list[str]:
        return networks.names(self.backbone)

    def view(self, pixels: NDArray[np.uint8]) -> Any:
        return views(pixels)

    def __call__(self, views: list[Any]) -> NDArray[np.floating]:
        return networks.embed(self.backbone, views)


@dataclass(frozen=True)
class Measurer:
    """Measures the catalogue's features and, if asked, local structure and what networks see."""

    with_structure: bool = False
    backbone: Backbone | None = None
    networks: tuple[ImageNetwork, ...] = ()

    def __post_init__(self) -> None:
        if not self.networks:
            # Run folders file features under a hash of the attributes, and older ones lack this.
            del vars(self)["networks"]

    @property
    def _all_networks(self) -> list[ImageNetwork]:
        return [_Embedding(self.backbone), *self.networks] if self.backbone else [*self.networks]

    @property
    def names(self) -> list[str]:
        seen = [name for network in self._all_networks for name in network.names]
        return FEATURE_NAMES + STRUCTURE_NAMES * self.with_structure + seen

    def __call__(self, images: Images | Skipped) -> Measured:
        return self.of_pictures(pictures_of(images))

    def of_pictures(self, pictures: Iterable[Picture | Skipped]) -> Measured:
        ids, samples, blocks, shown, skipped = [], [], [], [], []
        names, all_networks = self.names, self._all_networks
        for group in _groups(pictures):
            for measured in [group] if isinstance(group, Skipped) else self._measure(group):
                if isinstance(measured, Skipped):
                    skipped.append(measured)
                    continue
                done, values, its_views = measured
                ids += [picture.id for picture in done]
                samples += [picture.sample for picture in done]
                blocks.append(values)
                shown += its_views
        rows = np.concatenate(blocks) if blocks else np.empty((0, len(names)))
        if not (ids and all_networks):
            return Measured(ids, samples, names, rows, skipped)
        seen = np.hstack([net([own[n] for own in shown]) for n, net in enumerate(all_networks)])
        # Half precision can overflow, and the first class would then win by default.
        is_finite = np.all(np.isfinite(seen), axis=1)
        skipped += [_unusable(id_, "the network overflows") for id_ in compress(ids, ~is_finite)]
        ids, samples = (list(compress(items, is_finite)) for items in (ids, samples))
        return Measured(ids, samples, names, np.hstack([rows, seen])[is_finite], skipped)

    def _measure(
        self, group: list[Picture]
    ) -> list[tuple[list[Picture], Any, list[Any]] | Skipped]:
        """Return the group with its rows and views. If that fails, each image goes by itself."""
        try:
            values = measure_particles(
                segment_particles([(p.pixels, p.gap, p.contrast) for p in group])
            )
            if self.with_structure:
                values = np.hstack([values, [measure_structure(p.pixels) for p in group]])
            return [(group, values, [[_view(net, p) for net in self._all_networks] for p in group])]
        except (ArithmeticError, MemoryError, ValueError, cv2.error) as error:
            if len(group) == 1:
                return [_unusable(group[0].id, repr(error))]
        return [result for picture in group for result in self._measure([picture])]


def _groups(pictures: Iterable[Picture | Skipped]) -> Iterator[list[Picture] | Skipped]:
    group: list[Picture] = []
    size = 0
    for picture in pictures:
        if group and (isinstance(picture, Skipped) or size + picture.pixels.size > _GROUP_PX):
            yield group
            group, size = [], 0
        if isinstance(picture, Skipped):
            yield picture
        else:
            group.append(picture)
            size += picture.pixels.size
    if group:
        yield group


def _view(network: ImageNetwork, picture: Picture) -> Any:
    """Another tool's network learnt the files as they are, with their captions and dark fields."""
    is_imported = isinstance(network, ImportedNetwork)
    return network.view(picture.original if is_imported else picture.pixels)


def _unusable(id_: str, cause: str) -> Skipped:
    return Skipped(id_, f"{id_} cannot be measured: {cause}.", "unusable")
