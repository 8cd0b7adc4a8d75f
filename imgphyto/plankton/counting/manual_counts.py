"""Annotations as results, for count tables that no classifier had a hand in."""

from collections.abc import Iterator
from dataclasses import replace

from imgphyto.io.ifcb_bin import BIN_NAME
from imgphyto.plankton.annotations import read_annotations
from imgphyto.plankton.counting.results import Results
from imgphyto.plankton.counting.scored import Scored, from_labels
from imgphyto.plankton.model import UNCLASSIFIED


class Annotated(Results):
    """An image that no person gave a class is `unclassified`, whatever a machine called it."""

    def __iter__(self) -> Iterator[Scored]:
        table = read_annotations(sorted(self.named - set(self.features.values())))
        self.skipped, table.attrs = table.attrs["skipped"], {}
        partial = table["sample"][table["status"] == "machine"]
        self.flags["partly_labelled"] = partial.unique().tolist()
        classes = table["class"].where(table["status"] == "manual", UNCLASSIFIED)
        whole = from_labels(table["id"].to_numpy(object), classes, classes, 1, self.rename)
        for sample, rows in table.groupby("sample").indices.items():
            piece = replace(whole.take(rows), sample=sample)
            numbers = table["id"].iloc[rows].str.extract(r"_(\d+)(?:\.\w+)?$")[0]
            if BIN_NAME.fullmatch(sample) and numbers.notna().all():
                piece = replace(piece, keys=numbers.astype(int).to_numpy())
            yield self._with_sizes(piece)
