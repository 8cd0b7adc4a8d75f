"""Where a job's table, the record of what made it, and its page go."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from imgphyto.io.existing_outputs import check_table_output
from imgphyto.io.table_writer import write_run_record, write_table
from imgphyto.records.errors import Skipped
from imgphyto.report.results import page_path


class Destination:
    """Made before the work starts, so that an output which cannot be written is refused early."""

    def __init__(
        self, output: str | Path | None, report: str | Path | None, *inputs: object
    ) -> None:
        self.output, self.page = output, page_path(report, None, *inputs)
        self.inputs = [str(item) for item in inputs if isinstance(item, str | Path)]
        if output is not None:
            check_table_output(output, *inputs)

    def write(self, table: pd.DataFrame, skipped: Sequence[Skipped] = (), **settings: Any) -> None:
        """Write the table if there is an output, and list `skipped` in its `attrs`."""
        if self.output is not None:
            write_table(table, self.output)
            passed_over = [asdict(item) for item in skipped]
            write_run_record(
                self.output, {"inputs": self.inputs, **settings, "skipped": passed_over}
            )
        table.attrs["skipped"] = list(skipped)
