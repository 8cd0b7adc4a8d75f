"""The photo pages' figures, as functions of results."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from imgphyto.io.photo_files import Photos, list_photos
from imgphyto.io.tables import find_column
from imgphyto.learn.evaluation import Evaluation
from imgphyto.photos.classes import Names, as_names
from imgphyto.photos.metadata import grouping_columns
from imgphyto.photos.names import match_names
from imgphyto.photos.pages.pictures import RunPictures, run_table, spread
from imgphyto.photos.pages.timelines import cut_out, subject_views, time_column
from imgphyto.records.errors import InputError
from imgphyto.report.classifier_figures import confusion_figure
from imgphyto.report.embedding import cell_text
from imgphyto.report.photo_figures import pictures_figure, steadiness_figure, trends_figure
from imgphyto.report.style import PaperFigure
from imgphyto.segment.specimens import COLOUR, RAW_COLOUR

if TYPE_CHECKING:
    from imgphyto.photos.correcting import Corrections
    from imgphyto.photos.measuring import Measurements

_LABELS = {
    "area_mm2": "Area (mm²)",
    "area_corrected_px": "Corrected area (px)",
    "relative_size": "Area over first area",
    "cover": "Cover (0 to 1)",
    "hue_deg": "Hue (degrees)",
    "saturation": "Saturation (0 to 1)",
    "value": "Brightness (0 to 1)",
} | {channel: f"{channel.capitalize()} (0 to 255)" for channel in COLOUR}
_MOST_GROUPS = 24
_COLUMNS, _MOST_ON_A_TIMELINE = 7, 42


def plot_trends(
    results: "Measurements | str | Path",
    *,
    by: Names = (),
    measures: Names = (),
    class_name: str | None = None,
) -> PaperFigure:
    """Size and colour over time, from `measure`'s result or folder, for one class or the first.

    Subjects are grouped by the metadata columns in `by`, or else by treatment. `measures` are
    columns of `subjects.csv`, such as `area_mm2`, `cover`, `hue_deg` or `green`.
    """
    table = run_table(results, "subjects") if isinstance(results, str | Path) else results.subjects
    classes = list(table["class"].unique())
    if class_name not in (None, *classes):
        raise InputError(f"There is no class {class_name!r}. Choose from {', '.join(classes)}.")
    table = table[table["class"] == (class_name or classes[0])]
    area = "area_mm2" if table["area_mm2"].notna().any() else "area_corrected_px"
    usual = [area, "relative_size", "cover", "hue_deg", "saturation", "value"]
    chosen = as_names(measures) or [name for name in usual if table[name].notna().any()]
    if unknown := [name for name in chosen if name not in _LABELS]:
        raise InputError(f"There is no measure {unknown[0]!r}. Choose from {', '.join(_LABELS)}.")
    if not table[chosen].notna().any(axis=None):
        raise InputError("No subject was measured, so there is nothing to draw.")

    groups, time = _groups(table, as_names(by)), time_column(table)
    time = time if time and table[time].nunique() > 1 else None
    rows = table[chosen].astype(float).assign(group=groups, time=table[time] if time else np.nan)
    rows["line"] = range(len(table))
    if time:
        alike = table["subject"].isna().all() and grouping_columns(table, time, [])
        rows["line"] = table.groupby([groups, *(alike or ["subject"])], dropna=False).ngroup()
    rows["hue_deg"] = _unwrapped(table["hue_deg"].astype(float))
    labels = {name: _LABELS[name] for name in chosen}
    return trends_figure(rows, labels, time and time.capitalize(), str(groups.name))


def plot_timeline(results: str | Path, subject: str) -> PaperFigure:
    """A subject's overlays in the order of time and at one scale, from `measure`'s folder."""
    run = RunPictures.load(results)
    if run.specimens is None:
        raise InputError(f"{results} has no overlays. Name the folder that measure wrote.")
    views = subject_views(run)
    known = ", ".join(views["subject"].unique()[:12])
    if (views := views[views["subject"] == str(subject)]).empty:
        raise InputError(f"There is no subject {subject!r}. The first are {known}.")
    views = views[views["photo"].isin(spread(list(views["photo"]), _MOST_ON_A_TIMELINE))]
    squares = cut_out(run, views, 300)
    pictures = [(squares[row], when) for row, when in views["when"].items()]
    return pictures_figure([pictures[i : i + _COLUMNS] for i in range(0, len(pictures), _COLUMNS)])


def plot_correction(
    results: str | Path, photos: Photos, *, names: Sequence[str] = ()
) -> PaperFigure:
    """Photos as taken above their corrections, with the reference drawn in.

    `results` is the folder that `measure` or `correct` wrote for these `photos`. `names` defaults
    to four, spread over the series.
    """
    run, sources = RunPictures.load(results), list_photos(photos)
    usable = {
        name: sources[name]
        for name in run.flags.index
        if name in sources and run.path(name).exists()
    }
    if not usable:
        raise InputError(f"{results} has a picture of none of these photos.")
    names = [names] if isinstance(names, str) else names or spread(list(usable), 4)
    columns = []
    for written, found in match_names(names, usable).items():
        if len(found) != 1:
            raise InputError(f"{written} is not one of the photos with a picture in {results}.")
        before, after = run.before_and_after(found[0], usable[found[0]], 3e5)
        columns.append([(before, found[0]), (after, run.flags[found[0]])])
    after_label = "Corrected" if run.specimens is None else "Corrected, with mask"
    return pictures_figure(list(zip(*columns, strict=True)), ["As taken", after_label])


def plot_reference(results: "Measurements | Corrections | str | Path") -> PaperFigure:
    """How far the reference's colours lie from the series' own in each photo, before and after."""
    patches = run_table(results, "patches") if isinstance(results, str | Path) else results.patches
    used = patches[patches["used"].astype(bool)]
    if used.empty:
        raise InputError("No photo was corrected by a reference, so there is nothing to draw.")
    distances = {}
    for name, channels in (("As taken", RAW_COLOUR), ("Corrected", COLOUR)):
        colours = used[channels].astype(float)
        offsets = colours - colours.groupby(used["patch"]).transform("median")
        distances[name] = (offsets**2).mean(axis=1).groupby(used["photo"]).mean() ** 0.5
    return steadiness_figure(pd.DataFrame(distances).reindex(sorted(set(patches["photo"]))))


def plot_confusion(scores: Evaluation) -> PaperFigure:
    """The confusion matrix of `evaluate`, over labelled pixels."""
    return confusion_figure(scores.classes, scores.confusion)


def _groups(table: pd.DataFrame, by: list[str]) -> pd.Series:
    """Each row's group, named for the legend. Too many to tell apart are drawn as one."""
    columns = [find_column(table, name, source="The metadata") for name in by]
    present = [[c] for c in ("treatment", "subject") if c in table and table[c].notna().any()]
    for keys in filter(None, [columns, *present]):
        parts = [table[key].map(cell_text).replace("", "none") for key in keys]
        names = pd.Series(map(", ".join, zip(*parts, strict=True)), table.index)
        if names.nunique() <= _MOST_GROUPS:
            return names.rename(", ".join(keys).capitalize())
    return pd.Series("all", table.index, name="Subjects")


def _unwrapped(hues: pd.Series) -> pd.Series:
    """Hues within half a turn of their circular mean, so that 359 and 1 lie side by side."""
    middle = np.degrees(np.angle(np.nansum(np.exp(1j * np.radians(hues)))))
    return (hues - middle + 180) % 360 - 180 + middle
