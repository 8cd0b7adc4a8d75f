"""What `cells` and `species` return, and how it is saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from imgphyto.fluorescence.cells_files import Source, source_name
from imgphyto.fluorescence.cells_library import Library
from imgphyto.fluorescence.cells_scale import Axes
from imgphyto.io.atomic import refuse_overwriting_input
from imgphyto.io.table_writer import check_table_path, write_run_record, write_table
from imgphyto.io.tables import Table
from imgphyto.learn.mixture import Floats
from imgphyto.records.errors import InputError, Skipped
from imgphyto.spectral.populations import Populations


@dataclass(frozen=True)
class GroupedCells:
    """Groups of cells, largest first. `centroids` and `covariances` are on the scale of `axes`.

    `at_limit` says that the data held more groups than were allowed.
    """

    LABEL: ClassVar[str]
    # The tables that are saved. The first is the one that goes to a single file.
    TABLES: ClassVar[tuple[str, ...]]

    axes: Axes
    fitted: Populations
    library: Library | None
    at_limit: bool
    skipped: list[Skipped]

    @property
    def count(self) -> int:
        return len(self.fitted)

    @property
    def centroids(self) -> Floats:
        return self.fitted.centroids

    @property
    def covariances(self) -> Floats:
        return self.fitted.covariances

    @property
    def divergences(self) -> pd.DataFrame | None:
        """The KL divergence, in nats, of each group from each species in the library."""
        if self.library is None:
            return None
        wide = self.library.divergences(self.fitted).set_axis(range(1, self.count + 1))
        long = wide.rename_axis(index=self.LABEL, columns="species").stack()
        return long.reset_index(name="divergence")

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each group: its cells, centroid and covariance, and its library match."""
        table = self.axes.describe(self.fitted, self.LABEL)
        return table if self.library is None else table.join(self.library.identify(self.fitted))

    def to_dict(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "at_limit": self.at_limit,
            "axes": self.axes.names,
            "centroids": self.centroids.tolist(),
            "covariances": self.covariances.tolist(),
            f"{self.LABEL}s": self.summary.to_dict("records"),
            "library": self.library and self.library.to_dict(),
            "skipped": [item.reason for item in self.skipped],
        }

    @classmethod
    def output_paths(cls, output: str | Path | None, inputs: list[Any]) -> dict[str, Path]:
        """Say where each table will go, and refuse a place that cannot be used."""
        if output is None:
            return {}
        output = Path(output)
        if output.suffix[1:].isalpha() and not output.is_dir():
            paths = {cls.TABLES[0]: check_table_path(output)}
        elif output.is_file():
            raise InputError(f"{output} is a file. Name a folder, or a .csv or .parquet file.")
        else:
            paths = {name: output / f"{name}.csv" for name in cls.TABLES}
        for path in paths.values():
            refuse_overwriting_input(path, *inputs)
        return paths

    def save(
        self,
        output: str | Path | None,
        files: list[Source],
        library: Table | None,
        settings: dict[str, Any],
    ) -> None:
        """Write the tables and a record of the run, if there is an `output`."""
        if output is None:
            return
        for name, path in self.output_paths(output, []).items():
            table = getattr(self, name)
            if table is not None:
                write_table(table, path)
        record = {
            "inputs": list(map(source_name, files)),
            "library": None if library is None else source_name(library),
            "log10_floors": self.axes.floors,
            "skipped": [item.reason for item in self.skipped],
        }
        write_run_record(output, record | settings)


def check_limits(exactly: int | None, most: int, what: str) -> None:
    """Refuse a number of groups that no search could finish with."""
    for number in (most, most if exactly is None else exactly):
        if not 1 <= number <= 50:
            raise InputError(f"The number of {what} must be from 1 to 50, not {number}.")
