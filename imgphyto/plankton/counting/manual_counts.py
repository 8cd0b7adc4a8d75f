"""People's labels as results, for count tables that no classifier had a hand in."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from imgphyto.io.ifcb_bin import BIN_NAME
from imgphyto.plankton.annotations import has_annotations, once_each
from imgphyto.plankton.counting.pooling import LEAST_CLASSIFIED
from imgphyto.plankton.counting.results import Results
from imgphyto.plankton.counting.score_tables import result_id
from imgphyto.plankton.counting.scored import Scored, from_labels
from imgphyto.plankton.labels import label_rows
from imgphyto.plankton.model import UNCLASSIFIED
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped


class Annotated(Results):
    """An image that no person gave a class is `unclassified`, whatever a machine called it."""

    def __iter__(self) -> Iterator[Scored]:
        table = self._labels()
        checked = table["status"].ne("machine").groupby(table["sample"]).mean()
        self.flags["partly_labelled"] = checked.index[checked < LEAST_CLASSIFIED].tolist()
        few = checked.between(LEAST_CLASSIFIED, 1, inclusive="left")
        self.flags["few_unlabelled"] = checked.index[few].tolist()
        classes = table["class"].where(table["status"] == "manual", UNCLASSIFIED).tolist()
        whole = from_labels(table["id"].to_numpy(object), classes, classes, 1, self.reader.rename)
        for sample, rows in table.groupby("sample").indices.items():
            piece = replace(whole.take(rows), sample=sample)
            numbers = table["id"].iloc[rows].str.extract(r"_(\d+)$")[0]
            if BIN_NAME.fullmatch(sample) and numbers.notna().all():
                piece = replace(piece, keys=numbers.astype(int).to_numpy())
            yield from self._sound(self.reader.with_sizes(piece))

    def _labels(self) -> pd.DataFrame:
        tables, self.skipped = [], []
        with_sizes = {p for file in self.reader.features.values() for p in (file, *file.parents)}
        frames = [source for source in self.sources if isinstance(source, pd.DataFrame)]
        for source in [*frames, *sorted(self.named)]:
            path = source if isinstance(source, Path) else None
            try:
                rows = label_rows(source)
            except InputError as error:
                if path not in with_sizes or has_annotations(path):
                    self.skipped.append(Skipped(str(path), str(error)))
                continue
            self.skipped += rows.attrs.pop("skipped", [])
            tables.append(_with_samples(rows, path))
        if not tables:
            raise InputError(self.skipped[0].reason if self.skipped else "The input has no labels.")
        return once_each(pd.concat(tables, ignore_index=True))


def _with_samples(rows: pd.DataFrame, path: Path | None) -> pd.DataFrame:
    """An image is of the bin in its name, or else of the folder that holds it or its class."""
    ids = rows["id"].str.replace("\\", "/").map(result_id)
    if "sample" in rows:
        return rows.assign(id=ids)
    if path and path.is_dir():
        folders = pd.Series(path.resolve().name, ids.index)
        ids = ids.where(ids.map(bin_of).notna(), folders + "/" + ids)
    else:
        folders = ids.map(lambda id_: "/".join(PurePosixPath(id_).parent.parts))
    return rows.assign(id=ids, sample=ids.map(bin_of).fillna(folders))
