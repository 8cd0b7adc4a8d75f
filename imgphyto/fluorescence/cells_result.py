"""What `cells` and `species` return, and how it is saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from imgphyto.fluorescence.cells_files import Source, source_name
from imgphyto.fluorescence.cells_library import Library
from imgphyto.fluorescence.cells_scale import Axes
from imgphyto.io.existing_outputs import check_table_output
from imgphyto.io.table_folder import check_table_folder
from imgphyto.io.table_writer import write_run_record, write_table
from imgphyto.io.tables import Table
from imgphyto.learn.mixture import CountedPoints, Floats
from imgphyto.records.errors import InputError, Skipped
from imgphyto.report.results import Report, Summarised, page_path, remarks
from imgphyto.spectral.populations import Populations


@dataclass(frozen=True)
class GroupedCells(Summarised):
    """Groups of cells, largest first. `centroids` and `covariances` are on the scale of `axes`.

    `density` is the cells as weighted points, few enough to draw.
    `at_limit` says that the data held more groups than were allowed.
    """

    COMMAND: ClassVar[str]
    LABEL: ClassVar[str]
    # The tables that are saved. The first is the one that goes to a single file.
    TABLES: ClassVar[tuple[str, ...]]

    axes: Axes
    fitted: Populations
    density: CountedPoints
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

    @property
    def brief(self) -> pd.DataFrame:
        """The summary without covariances, in whole cells."""
        table = self.summary.filter(regex="^(?!cov_)")
        return table.assign(cells=table["cells"].round().astype(int))

    @property
    def notes(self) -> list[str]:
        """Why the count may not be the number of species."""
        if not self.at_limit:
            return []
        return [
            f"The count stopped at its limit of {self.count}, so it is no estimate of the number "
            f"of species. One species may span several {self.LABEL}s; --{self.LABEL}s N joins "
            "them into N."
        ]

    def overview(self) -> list:
        facts = {"Cells": round(self.fitted.counts.sum()), f"{self.LABEL.title()}s": self.count}
        if scores := self.library and self.library.leave_one_out():
            facts["Leave-one-out class accuracy of the library"] = scores.accuracy
        return [facts, *remarks(self.notes, self.skipped), self.brief]

    def to_dict(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "at_limit": self.at_limit,
            "axes": self.axes.names,
            "centroids": self.centroids.tolist(),
            "covariances": self.covariances.tolist(),
            f"{self.LABEL}s": self.summary.to_dict("records"),
            "library": self.library and self.library.to_dict(),
            "notes": self.notes,
            "skipped": [item.reason for item in self.skipped],
        }

    @classmethod
    def check_outputs(cls, output: str | Path | None, report: Report, inputs: list) -> Path | None:
        """Refuse outputs that cannot be written, and return the page's path if there is one."""
        if output is not None and _names_a_file(Path(output)):
            check_table_output(output, *inputs)
            return page_path(report, None, *inputs)
        if output is not None:
            check_table_folder(output, cls.COMMAND, cls.TABLES, inputs)
        return page_path(report, output, *inputs)

    def save(
        self,
        output: str | Path | None,
        page: Path | None,
        files: list[Source],
        library: Table | None,
        settings: dict[str, Any],
    ) -> None:
        """Write the tables and a record of the run if there is an `output`, then any page."""
        if output is not None:
            paths = {name: Path(output, f"{name}.csv") for name in self.TABLES}
            if _names_a_file(Path(output)):
                paths = {self.TABLES[0]: Path(output)}
            for name, path in paths.items():
                if (table := getattr(self, name)) is not None:
                    write_table(table, path)
            record = {
                "command": self.COMMAND,
                "inputs": list(map(source_name, files)),
                "library": None if library is None else source_name(library),
                "log10_floors": self.axes.floors,
                "skipped": [item.reason for item in self.skipped],
            }
            write_run_record(output, record | settings)
        if page:
            from imgphyto.fluorescence.cells_figures import write_cells_page

            write_cells_page(page, self)


def _names_a_file(output: Path) -> bool:
    return output.suffix[1:].isalpha() and not output.is_dir()


def check_limits(exactly: int | None, most: int, what: str) -> None:
    """Refuse a number of groups that no search could finish with."""
    for number in (most, most if exactly is None else exactly):
        if not 1 <= number <= 50:
            raise InputError(f"The number of {what} must be from 1 to 50, not {number}.")
