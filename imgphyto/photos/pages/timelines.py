"""Each subject's overlays in the order of time, cut out at one scale."""

import cv2
import numpy as np
import pandas as pd

from imgphyto.io.images import open_image
from imgphyto.io.photo_files import read_preview
from imgphyto.photos.pages.pictures import RunPictures
from imgphyto.records.reference import Rgb
from imgphyto.report.embedding import cell_text

# A square this many times the root of a subject's area holds all but the most slender.
_MARGIN = 2.3


def time_column(table: pd.DataFrame) -> str | None:
    """The column that tells when each row was photographed, if any does."""
    return next((c for c in ("date", "day", "week") if c in table and table[c].notna().any()), None)


def subject_views(run: RunPictures) -> pd.DataFrame:
    """A row for each `subject` and `photo` with an overlay: `when`, `treatment`, and where to cut.

    `x`, `y` and `side` are in the photo's pixels, and NaN where the subject was not told apart.
    With no subjects listed, each treatment's photos take a subject's place.
    """
    assert run.specimens is not None
    photos = run.photos.drop_duplicates("photo").set_index("photo")
    photos = photos[~run.flags.str.contains("skipped")]
    time = time_column(photos)
    listed = photos["subjects"].fillna("").astype(str)
    if (listed == "").all():
        names = photos.reindex(columns=["treatment"])["treatment"].map(cell_text).astype(str)
        listed = names.str.replace(";", ",").replace("", "All photos")
    views = (
        listed.replace("", "No subject").str.split(";").explode().rename("subject").reset_index()
    )
    views = views.join(photos[["zoom"]].assign(time=photos[time] if time else np.nan), on="photo")
    views = views.join(_places(run.specimens), on=["subject", "photo"])
    widest = (views["reach"] * views["zoom"]).groupby(views["subject"]).transform("max")
    views["side"] = (widest / views["zoom"]).where(views["x"].notna())
    unit = f"{time} " if time in ("day", "week") else ""
    views["when"] = [
        photo if pd.isna(when) else unit + cell_text(when)
        for photo, when in zip(views["photo"], views["time"], strict=True)
    ]
    return views.sort_values(["subject", "time"], kind="stable", ignore_index=True)


def cut_out(run: RunPictures, views: pd.DataFrame, pixels: int) -> dict[int, Rgb]:
    """A square picture of so many `pixels` a side for each row of `views`, by its index."""
    squares = {}
    for photo, rows in views.groupby("photo"):
        overlay, _ = read_preview(run.path(photo), photo, 9 * pixels**2)
        with open_image(run.mask_path(photo), f"The mask of {photo}") as mask:
            width, height = mask.size
        for row in rows.itertuples():
            whole = np.array([width / 2, height / 2, max(width, height)])
            place = np.array([row.x, row.y, row.side]) if row.side < whole[2] else whole
            x, y, side = place * overlay.shape[1] / width
            squares[row.Index] = _square(overlay, x, y, side, pixels)
    return squares


def _places(specimens: pd.DataFrame) -> pd.DataFrame:
    """By subject and photo: the pieces' centre and area, and the `reach` that holds them."""
    pieces = specimens.dropna(subset="subject").set_index(["subject", "photo"])
    area = pieces["area_px"].astype(float)

    def total(values: pd.Series) -> pd.Series:
        return values.astype(float).groupby(level=[0, 1]).sum(min_count=1)

    places = pd.DataFrame({axis: total(pieces[axis] * area) / total(area) for axis in "xy"})
    squares = total((pieces["x"] ** 2 + pieces["y"] ** 2) * area) / total(area)
    scatter = (squares - places["x"] ** 2 - places["y"] ** 2).clip(lower=0) ** 0.5
    places["reach"] = _MARGIN * (total(area) ** 0.5 + scatter)
    places["area_mm2"] = total(pieces["area_mm2"])
    treatments = pieces.reindex(columns=["treatment"])["treatment"]
    return places.assign(treatment=treatments.groupby(level=[0, 1]).first())


def _square(picture: Rgb, x: float, y: float, side: float, pixels: int) -> Rgb:
    """What lies outside the picture is white. Drawing at twice the size keeps thin outlines."""
    factor = 2 * pixels / side
    move = np.array([[factor, 0, pixels - factor * x], [0, factor, pixels - factor * y]])
    large = cv2.warpAffine(picture, move, (2 * pixels, 2 * pixels), borderValue=(255, 255, 255))
    return cv2.resize(large, (pixels, pixels))
