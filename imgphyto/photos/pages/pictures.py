"""Small pictures of a finished run: photos before and after."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.correct.thumbnail import resize
from imgphyto.io.photo_files import PhotoSource, read_preview
from imgphyto.io.tables import read_table
from imgphyto.photos.run_folder import picture_stems
from imgphyto.records.errors import InputError
from imgphyto.records.reference import Rgb
from imgphyto.report.photo_drawing import with_rings

_TEXT = ("photo", "class", "subject", "subjects", "patch", "flags")


def shrink(picture: Rgb, pixels: float) -> Rgb:
    factor = (pixels / (picture.shape[0] * picture.shape[1])) ** 0.5
    return resize(picture, factor) if factor < 1 else picture


@dataclass(frozen=True)
class RunPictures:
    """The `folder` of `measure` or `correct`, and its tables. Only `measure` has `specimens`."""

    folder: Path
    photos: pd.DataFrame
    patches: pd.DataFrame
    specimens: pd.DataFrame | None = None

    @classmethod
    def load(cls, folder: str | Path) -> "RunPictures":
        photos, patches = run_table(folder, "photos"), run_table(folder, "patches")
        is_measured = Path(folder, "specimens.csv").exists()
        return cls(
            Path(folder), photos, patches, run_table(folder, "specimens") if is_measured else None
        )

    @cached_property
    def flags(self) -> pd.Series:
        """Each photo's flags, in the order of the run."""
        return self.photos.drop_duplicates("photo").set_index("photo")["flags"].fillna("")

    def path(self, photo: str) -> Path:
        """A photo's overlay, or its corrected copy."""
        if self.specimens is None:
            return self.folder / "corrected" / f"{self._stems[photo]}.png"
        return self.folder / "overlays" / f"{self._stems[photo]}.jpg"

    def mask_path(self, photo: str) -> Path:
        return self.folder / "masks" / f"{self._stems[photo]}.png"

    def before_and_after(self, photo: str, source: PhotoSource, pixels: float) -> list[Rgb]:
        """As taken and, if the run wrote one, its picture, both with the reference drawn in."""
        before, (width, _) = read_preview(source, photo, pixels)
        pair = [self._ringed(shrink(before, pixels), photo, width)]
        if self.path(photo).exists():
            after = shrink(read_preview(self.path(photo), photo, pixels)[0], pixels)
            # An overlay has the patches' outlines already.
            pair.append(self._ringed(after, photo, width) if self.specimens is None else after)
        return pair

    def _ringed(self, picture: Rgb, photo: str, width: int) -> Rgb:
        patches = self.patches[self.patches["photo"] == photo].dropna(subset="x")
        scale = picture.shape[1] / width
        centres = patches[["x", "y"]].to_numpy(float) * scale
        sizes = np.sqrt(patches["area_px"].to_numpy(float)) * scale
        # A ring inside a small patch would hide it, and rings around large ones would cross.
        radii = sizes * np.where(sizes < 45, 0.7, 0.35)
        return with_rings(picture, centres, radii, patches["used"].to_numpy(bool))

    @cached_property
    def _stems(self) -> dict[str, str]:
        return picture_stems(list(self.flags.index))


def run_table(folder: str | Path, name: str) -> pd.DataFrame:
    path = Path(folder, f"{name}.csv")
    if not path.is_file():
        raise InputError(f"{folder} has no {path.name}. Name the folder that measure wrote.")
    table = read_table(path, text=_TEXT)
    for column in table.columns.intersection(["date", "first_date"]):
        if not pd.api.types.is_numeric_dtype(table[column]):
            table[column] = pd.to_datetime(table[column], format="ISO8601")
    return table


def spread(items: Sequence[str], count: int) -> list[str]:
    """At most `count` items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[place] for place in places.round().astype(int)]
