"""Fetching a few images, by id, from input of any size."""

import math
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any

from imgphyto.batch.runner import run
from imgphyto.plankton.counting.score_tables import result_id
from imgphyto.plankton.discovery import open_source, split
from imgphyto.plankton.sources import Images, Picture, RawBin, bin_of
from imgphyto.records.errors import Skipped
from imgphyto.report.tiles import Tile, make_tile

# A bin is read from the first image wanted to the last, so a few are better read one by one.
_FEW_IMAGES = 32


def select_images(sources: Iterable[Any], ids: Collection[str]) -> Iterator[Images]:
    """Narrow sources to these ids, as the input or as results spell them. Other bins stay shut."""
    bins = set(map(bin_of, ids))
    for source in sources:
        if isinstance(source, RawBin) and bin_of(source.name) not in bins:
            continue
        for images in open_source(source):
            if isinstance(images, Skipped):
                continue
            known = images.ids
            rows = [r for r, id_ in enumerate(known) if id_ in ids or result_id(id_) in ids]
            if len(rows) <= _FEW_IMAGES:
                yield from (images.take([row]) for row in rows)
            else:
                yield from split(images.take(rows))


def read_pictures(sources: Iterable[Any], ids: Collection[str]) -> list[Picture]:
    """Those of the images that can be read."""
    pictures = (picture for images in select_images(sources, ids) for picture in images.pictures())
    return [picture for picture in pictures if isinstance(picture, Picture)]


def read_tiles(
    sources: Iterable[Any], ids: Collection[str], pixels: float, workers: int | None = 1
) -> tuple[dict[str, Tile], list[Skipped]]:
    """Return each id's tile, all within `pixels`, and the images that could not be read."""
    tiles, skipped = {}, []
    encode = partial(_tiles_of, pixels / max(1, len(ids)))
    for made in run(encode, select_images(sources, ids), workers=workers):
        for tile in made:
            if isinstance(tile, Skipped):
                skipped.append(tile)
            else:
                tiles[tile.id if tile.id in ids else result_id(tile.id)] = tile
    return tiles, skipped


def probability_note(probability: float) -> str:
    return "" if math.isnan(probability) else f"p {probability:.2f}"


def _tiles_of(most_pixels: float, images: Images) -> list[Tile | Skipped]:
    return [
        item if isinstance(item, Skipped) else make_tile(item.id, item.pixels, most_pixels)
        for item in images.pictures()
    ]
