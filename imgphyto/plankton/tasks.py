"""Dividing input into the parts of a run folder, and telling when a part's input has changed."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import cloudpickle

from imgphyto.batch.parts import fingerprint, part_name
from imgphyto.batch.run_folder import Task
from imgphyto.io.ifcb_bin import BIN_NAME
from imgphyto.io.stores import Store
from imgphyto.plankton.sources import Arrays, ImageFiles, Images, RawBin, Source, workload
from imgphyto.records.errors import InputError, Skipped

# The stamp of a bin that lacks its .adc or .roi.
FILE_MISSING = "0" * 16
_MEAN_FILES_IN_A_PART, _MOST_FILES_IN_A_PART = 256, 2048


@dataclass(frozen=True, slots=True)
class ImageTask(Task):
    """`source` is None for a bin of which only stored features remain.

    `pieces` replace the source's own once some image in it has killed workers. A trial measures
    them and writes nothing.
    """

    source: Source | None
    has_features: bool = False
    pieces: list[Images | Skipped] | None = None
    is_trial: bool = False


def tasks_of(source: Source) -> Iterator[ImageTask]:
    if isinstance(source, RawBin):
        name = source.name if BIN_NAME.fullmatch(source.name) else part_name(source.name)
        yield ImageTask(name, stamp(source), workload(source), source)
        return
    for group in _groups(source):
        yield ImageTask(part_name(group.ids[0]), stamp(group), len(group.ids), group)


def stamp(source: Source) -> str:
    """Fingerprint a source without reading it. Where it lies does not count."""
    if isinstance(source, Arrays):
        contents = (cloudpickle.dumps(array) for array in source.arrays)
        return fingerprint(source.ids, [hashlib.sha256(c).hexdigest() for c in contents])
    if isinstance(source, ImageFiles):
        versions = [_version(source.store, path) for path in source.paths]
        return fingerprint(source.ids, source.folder_sample, versions)
    adc = source.repaired_adc or (source.store, source.adc)
    versions = [_version(*adc), _version(source.store, source.roi)]
    return fingerprint(*versions) if all(versions) else FILE_MISSING


def _version(store: Store, path: str | None) -> str | None:
    # Whatever is wrong with the file is reported when it is read.
    with suppress(InputError):
        return store.version(path) if path else None
    return None


def _groups(images: ImageFiles | Arrays) -> Iterator[ImageFiles | Arrays]:
    """Names decide where groups end, so a new file changes its own group and shifts no other."""
    rows: list[int] = []
    for row, id_ in enumerate(images.ids):
        rows.append(row)
        ends = zlib.crc32(id_.encode()) % _MEAN_FILES_IN_A_PART == 0
        if ends or len(rows) == _MOST_FILES_IN_A_PART or row == len(images.ids) - 1:
            yield images.take(rows)
            rows = []
