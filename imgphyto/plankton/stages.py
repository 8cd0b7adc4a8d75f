"""`plankton stages`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from imgphyto.io.outputs import check_page_path, open_output
from imgphyto.plankton.galleries import read_pictures
from imgphyto.plankton.inputs import (
    Inputs,
    Picture,
    as_list,
    check_scale,
    find_sources,
    nothing_found,
    pictures_of,
    pieces_of,
)
from imgphyto.plankton.pages.images import ABOUT_STAGES
from imgphyto.plankton.plots import stages_figure
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.names import match_names
from imgphyto.report.page import Section, write_page
from imgphyto.report.style import PaperFigure

_MOST_IMAGES = 12
_SUFFIXES = (".html", ".png", ".pdf", ".svg")


def stages(
    inputs: Inputs,
    output: str | Path | None = None,
    *,
    ids: Sequence[str] = (),
    pixels_per_um: float | None = None,
) -> PaperFigure:
    """Draw images' way through segmentation: phase congruency, edges, blob and boundary.

    Parameters
    ----------
    inputs : array, path or URL, or a list of them
        Images, raw bins, FlowCam runs, EcoTaxa archives, folders or zips. An array is grey or RGB,
        of any usual type.
    output : path, optional
        A page (.html), or a .png, .pdf or .svg figure.
    ids : list of str, optional
        The images to draw. The default is the first 12.
    pixels_per_um : float, optional
        The scale of the images. Without it, lengths are shown in pixels.

    Returns
    -------
    matplotlib.figure.Figure
        A row of five panels for each image.

    References
    ----------
    Sosik & Olson 2007, Limnology and Oceanography: Methods 5, 204-216, figure 2.

    Examples
    --------
    >>> from imgphyto.synthetic.plankton import draw_plankton
    >>> len(stages(draw_plankton("chain", np.random.default_rng(0))).axes)
    5
    """
    items = as_list(inputs)
    check_scale(pixels_per_um)
    page = None
    if output is not None and Path(output).suffix.lower() == ".html":
        page, output = check_page_path(output, *items), None
    with open_output("plankton stages", output, inputs=items, suffixes=_SUFFIXES) as out:
        pictures = _named(items, ids) if ids else list(islice(_all(items), _MOST_IMAGES))
        if not pictures:
            raise nothing_found(items)
        figure = stages_figure(pictures, pixels_per_um)
        if output is not None:
            out.record.settings |= {"ids": list(ids), "pixels_per_um": pixels_per_um}
            with out.file() as draft:
                figure.savefig(draft, dpi=300)
    if page:
        write_page(
            page, "Stages of segmentation", [Section("", [ABOUT_STAGES, figure])], out.record
        )
    return figure


def _named(items: list[Any], ids: Sequence[str]) -> list[Picture]:
    ids = [ids] if isinstance(ids, str) else ids
    pictures = {picture.id: picture for picture in read_pictures(find_sources(items), set(ids))}
    found = match_names(ids, pictures, source="The ids").found
    if missing := [id_ for id_ in ids if id_ not in found]:
        raise InputError(
            f"The input has no readable image {missing[0]}. An id is the bin's name and the "
            "image's number, as in D20240501T080756_IFCB202_00017, or a path below the input."
        )
    return [pictures[found[id_]] for id_ in ids]


def _all(items: list[Any]) -> Iterator[Picture]:
    for piece in (piece for source in find_sources(items) for piece in pieces_of(source)):
        for picture in pictures_of(piece):
            if isinstance(picture, Skipped):
                raise InputError(picture.reason)
            yield picture
