"""Results in tables: ours, the dashboard's download, iRfcb's and SYKE's."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from imgphyto.io.ifcb_bin import BIN_NAME, image_id
from imgphyto.io.table_values import without_apostrophes
from imgphyto.io.tables import column_key, column_numbers, find_column, read_table
from imgphyto.plankton.classification import SCORE_PREFIX
from imgphyto.plankton.counting.scored import Rename, Scored, from_labels, from_scores
from imgphyto.plankton.label_matching import ID_COLUMNS
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError

_NUMBER = ("roi_number", "roi", "roinum")
_ASSIGNED, _BEST, _TOP = (
    ("class", "class_name"),
    ("best_class", "class_name_auto"),
    ("probability", "score"),
)
_DIAMETER, _BIOVOLUME = ("EquivDiameter",), ("summedBiovolume", "Biovolume", "biovolume_px")
_TEXT = (*ID_COLUMNS, "sample", *_ASSIGNED, *_BEST)
_ROWS_AT_ONCE = 32_768
# Only a program writes a CSV this large, so it needs none of the table reader's tolerance.
_STREAMED_FROM_BYTES, _CSV_BLOCK_BYTES = 32 << 20, 16 << 20
_IMAGE_OF_BIN = rf"(?P<bin>{BIN_NAME.pattern})_(?P<number>\d{{1,7}})(?:\.\w+)?$"


class NotResults(InputError):
    """A table that lists no images."""


def result_id(id_: str) -> str:
    """Results know a bin's image by the bin and number, wherever its file lies."""
    match = re.search(_IMAGE_OF_BIN, id_)
    return image_id(match["bin"], int(match["number"])) if match else id_


def read_score_table(
    source: Path | pd.DataFrame, rename: Rename, needs_scores: bool
) -> Iterator[Scored]:
    """Yield the rows in pieces, none of which mixes samples.

    Unless it `needs_scores`, our own Parquet files are read without them, which is much quicker.
    """
    name = str(source) if isinstance(source, Path) else "The table of results"
    own_bin = bin_of(source.name) if isinstance(source, Path) else None
    try:
        for table in _batches(source, needs_scores):
            yield from _by_sample(table, own_bin, rename, name)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read: {error}.") from error


def read_sizes(path: Path) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The image numbers and sizes in one bin's features file."""
    table, name = read_table(path), str(path)
    numbers = column_numbers(table, find_column(table, *_NUMBER, source=name), source=name)
    biovolume = column_numbers(table, find_column(table, *_BIOVOLUME, source=name), source=name)
    across = find_column(table, *_DIAMETER, "Area", source=name)
    diameter = column_numbers(table, across, source=name)
    if column_key(across) == "area":
        diameter = np.sqrt(4 * diameter / np.pi)
    return np.nan_to_num(numbers).astype(np.int64), np.column_stack([diameter, biovolume])


def _batches(
    source: Path | pd.DataFrame, needs_scores: bool
) -> Iterator[pa.Table | pa.RecordBatch]:
    if isinstance(source, Path) and source.suffix.lower() == ".parquet":
        with pyarrow.parquet.ParquetFile(source, pre_buffer=False) as file:
            names = file.schema.names
            is_brief = not needs_scores and {_BEST[0], _TOP[0]} <= set(names)
            columns = [n for n in names if not n.startswith(SCORE_PREFIX)] if is_brief else None
            yield from file.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False)
    elif (
        isinstance(source, Path)
        and source.suffix.lower() == ".csv"
        and source.stat().st_size > _STREAMED_FROM_BYTES
    ):
        reading = pyarrow.csv.ReadOptions(block_size=_CSV_BLOCK_BYTES, use_threads=False)
        with pyarrow.csv.open_csv(source, reading) as first:
            # A column of zeros in the first block would be taken for integers.
            types = {f.name: pa.float64() for f in first.schema if not pa.types.is_string(f.type)}
        types |= {name: pa.string() for name in types if name in _TEXT}
        converting = pyarrow.csv.ConvertOptions(column_types=types)
        with pyarrow.csv.open_csv(source, reading, convert_options=converting) as blocks:
            for block in blocks:
                cells = [without_apostrophes(c) if c.type == pa.string() else c for c in block]
                yield pa.RecordBatch.from_arrays(cells, block.schema.names)
    else:
        frame = read_table(source, text=_TEXT)
        frame.attrs = {}
        yield from pa.Table.from_pandas(frame, preserve_index=False).to_batches(_ROWS_AT_ONCE)


def _by_sample(
    table: pa.RecordBatch, own_bin: str | None, rename: Rename, name: str
) -> Iterator[Scored]:
    titles = _by_key(names := tuple(table.schema.names))

    def column(spellings: tuple[str, ...]) -> pa.Array | None:
        found = [titles[key] for key in map(column_key, spellings) if key in titles]
        return table[found[0]] if found else None

    ids, numbers, samples = column(ID_COLUMNS), column(_NUMBER), column(("sample",))
    if ids is None and own_bin is None:
        raise NotResults(f"{name} has no column id or pid, and is not named after a bin.")
    rows = np.arange(len(table))
    assigned, best, top = map(column, (_ASSIGNED, _BEST, _TOP))
    scored = [title for title in names if title.startswith(SCORE_PREFIX)]
    classes = [title.removeprefix(SCORE_PREFIX) for title in scored]
    if not scored and assigned is None and best is None:
        known = {column_key(title) for title in (*ID_COLUMNS, *_NUMBER, "sample", "unnamed")}
        classes = scored = [title for key, title in titles.items() if key not in known]
    if scored:
        scores = _matrix(table.select(scored), name)
        whole = from_scores(rows, classes, scores, assigned, rename, name)
    elif assigned is None and best is None:
        raise NotResults(f"{name} has neither a class column nor scores.")
    else:
        assigned, best = best if assigned is None else assigned, assigned if best is None else best
        confidence = np.nan if top is None else top.to_numpy(zero_copy_only=False)
        whole = from_labels(rows, assigned, best, confidence, rename)
    if (biovolume := column(_BIOVOLUME)) is not None and (
        diameter := column(_DIAMETER)
    ) is not None:
        sizes = [
            size.cast(pa.float64()).to_numpy(zero_copy_only=False) for size in (diameter, biovolume)
        ]
        whole = replace(whole, sizes=np.column_stack(sizes))
    if (novelty := column(("novelty",))) is not None and pa.types.is_floating(novelty.type):
        whole = replace(whole, novelty=novelty.to_numpy(zero_copy_only=False))

    if ids is None:
        keys = -1 - rows if numbers is None else numbers.cast(pa.int64()).to_numpy()
        yield replace(whole, sample=str(own_bin), keys=keys)
        return
    if ids.null_count:
        raise InputError(f"{name} has a row with no image id.")
    yield from _split(whole, ids.cast(pa.string()), samples, own_bin or "")


def _split(
    whole: Scored, ids: pa.Array, samples: pa.Array | None, fallback: str
) -> Iterator[Scored]:
    if samples is None:
        bins = pc.struct_field(pc.extract_regex(ids, _IMAGE_OF_BIN), "bin")
        folders = pc.struct_field(pc.extract_regex(ids, r"^(?P<folder>.*)[/\\]"), "folder")
        samples = pc.coalesce(bins, folders)
    coded = samples.cast(pa.string()).fill_null(fallback).dictionary_encode()
    codes = coded.indices.to_numpy()
    if np.any(np.diff(codes) < 0):
        order = np.argsort(codes, kind="stable")
        whole, ids = whole.take(order), ids.take(order)
    ends = np.cumsum(np.bincount(codes)).tolist()
    for sample, start, end in zip(coded.dictionary.to_pylist(), [0, *ends], ends, strict=False):
        keys = _keys(ids[start:end], sample)
        yield replace(whole.take(slice(start, end)), sample=sample, keys=keys)


def _keys(ids: pa.Array, sample: str) -> NDArray[np.generic]:
    """A bin's images are known by their numbers, however their ids are spelled."""
    if BIN_NAME.fullmatch(sample):
        numbers = pc.binary_slice(ids.view(pa.binary()), len(sample) + 1, 200).view(pa.string())
        if not pc.all(pc.and_(pc.starts_with(ids, sample), pc.ascii_is_decimal(numbers))).as_py():
            numbers = pc.struct_field(pc.extract_regex(ids, _IMAGE_OF_BIN), "number")
        if not numbers.null_count:
            return numbers.cast(pa.int64()).to_numpy()
    return ids.to_numpy(zero_copy_only=False)


@lru_cache(maxsize=1)
def _by_key(titles: tuple[str, ...]) -> dict[str, str]:
    """A year's files all have the same titles."""
    return {column_key(title): title for title in titles}


def _matrix(columns: pa.RecordBatch, name: str) -> NDArray[np.float32]:
    types = columns.schema.types
    if odd := [t for t in set(types) if not (pa.types.is_floating(t) or pa.types.is_integer(t))]:
        title = columns.schema.names[min(map(types.index, odd))]
        raise InputError(f"{name}, column {title!r}, must hold scores but has text.")
    return np.asarray(columns.to_tensor(null_to_nan=True), np.float32)
