"""Features kept in a run folder, so that a new model need not read the images again."""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imgphyto.batch.parts import fingerprint
from imgphyto.io.directory import Directory
from imgphyto.io.model_store import model_hash
from imgphyto.plankton.catalogue import FEATURE_VERSION
from imgphyto.plankton.measuring import Measured, Measurer

FEATURES = "features"
_SUFFIX = "npz"
_WIDTHS = ("float16", "float32", "float64")


class PackedFeatures:
    """One part's features, gathered piece by piece.

    Models read float32, so no more is kept, save in the `exact` columns that results repeat. A
    column that float16 holds without loss takes half of that.
    """

    def __init__(self, exact: list[str]) -> None:
        self._exact = exact
        self._content = io.BytesIO()
        self._zip = zipfile.ZipFile(self._content, "w")
        self._images: list[tuple[list[str], list[str]]] = []

    def add(self, measured: Measured) -> None:
        with np.errstate(over="ignore"):
            fits_half = (measured.values.astype(np.float16) == measured.values).all(0)
            widths = np.where(np.isin(measured.names, self._exact), 2, ~fits_half).astype(np.uint8)
            arrays = {t: measured.values[:, widths == n].astype(t) for n, t in enumerate(_WIDTHS)}
        for name, array in {"widths": widths, **arrays}.items():
            with self._zip.open(f"{len(self._images)}/{name}.npy", "w") as member:
                np.save(member, array)
        self._images.append((measured.ids, measured.samples))

    def finish(self) -> bytes:
        self._zip.writestr(
            zipfile.ZipInfo("images.json"), json.dumps(self._images), zipfile.ZIP_DEFLATED
        )
        self._zip.close()
        return self._content.getvalue()


@dataclass(frozen=True)
class FeatureStore:
    """The features of one measurer. Others have folders beside it."""

    directory: Directory
    folder: str
    names: list[str]

    @classmethod
    def of(cls, measurer: Measurer, directory: Directory) -> "FeatureStore":
        key = fingerprint(model_hash(measurer), measurer.names)
        return cls(directory, f"{FEATURES}/v{FEATURE_VERSION}-{key}", measurer.names)

    def found(self) -> list[tuple[str, str]]:
        """The name and stamp of each part that has features."""
        files = (name.split(".") for name in self.directory.names(self.folder))
        return [(file[0], file[1]) for file in files if file[2:] == [_SUFFIX]]

    def write(self, name: str, stamp: str, features: PackedFeatures) -> None:
        self.directory.write(self._path(name, stamp), features.finish())

    def remove(self, name: str, stamp: str) -> None:
        self.directory.remove(self._path(name, stamp))

    def read(self, name: str, stamp: str) -> Iterator[Measured] | None:
        """The pieces as they were added, since BLAS rounds by their size. None if damaged."""
        try:
            stored = zipfile.ZipFile(
                io.BytesIO(self.directory.read(self._path(name, stamp)) or b"")
            )
            return None if stored.testzip() else self._pieces(stored)
        except Exception:  # Damage to a zip takes many forms, and the images are still there.
            return None

    def _pieces(self, stored: zipfile.ZipFile) -> Iterator[Measured]:
        for piece, (ids, samples) in enumerate(json.loads(stored.read("images.json"))):
            widths, *arrays = (
                np.load(io.BytesIO(stored.read(f"{piece}/{name}.npy")))
                for name in ("widths", *_WIDTHS)
            )
            order = np.argsort(np.argsort(widths, kind="stable"))
            values = np.hstack(arrays, dtype=np.float64).take(order, axis=1)
            yield Measured(ids, samples, self.names, values, [])

    def _path(self, name: str, stamp: str) -> str:
        return f"{self.folder}/{name}.{stamp}.{_SUFFIX}"
