"""`plankton samples`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from imgphyto.batch.runner import run
from imgphyto.io.existing_outputs import check_table_output
from imgphyto.io.table_writer import write_run_record, write_table
from imgphyto.io.tables import Table
from imgphyto.plankton.counting.bin_summary import summarise_bin
from imgphyto.plankton.counting.metadata import add_flag, join_metadata, read_metadata, skip_list
from imgphyto.plankton.discovery import Inputs, as_list, find_sources, is_path, nothing_found
from imgphyto.plankton.labels import is_table
from imgphyto.plankton.sources import ImageFiles, RawBin, bin_of
from imgphyto.records.errors import InputError, Skipped, warn_of
from imgphyto.report.results import Report, page_path

_COLUMNS = [
    "sample", "time", "images", "volume_ml", "flags", "instrument", "latitude", "longitude",
    "volume_source", "run_s", "inhibit_s", "dashboard_volume_ml",
]  # fmt: skip


def samples(
    inputs: Inputs,
    output: str | Path | None = None,
    *,
    metadata: Table | None = None,
    skip: str | Path | list[str] | None = None,
    report: Report = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """List the samples in raw bins and image folders, with their times, volumes and faults.

    `metadata` is a table with a `sample` column, whose values replace what the bins say. `skip`
    names samples to leave out of concentrations. `attrs["skipped"]` lists what could not be read,
    and `attrs["unmatched"]` the names in `metadata` or `skip` that fit no sample. `report` names
    a page to write.
    """
    items, page = as_list(inputs), page_path(report, None)
    if output is not None:
        check_table_output(output, metadata, skip, *items)
    given = None if metadata is None else read_metadata(metadata)
    unwanted = skip_list(skip)

    bins, skipped, files = [], [], Counter[str]()
    for source in find_sources(items):
        if isinstance(source, RawBin):
            bins.append(source)
        elif isinstance(source, ImageFiles):
            files.update(bin_of(id_) or source.folder_sample for id_ in source.ids)
        elif isinstance(source, Skipped):
            skipped.append(source)
    rows = {row["sample"]: row for row in run(summarise_bin, bins, workers=workers)}
    # Images cut from a bin are seldom all of it, so the bin itself speaks for them.
    loose = [
        {"sample": name, "images": n, "flags": ""} for name, n in files.items() if name not in rows
    ]
    if not rows and not loose:
        raise InputError(skipped[0].reason) if skipped else nothing_found(items)

    table = pd.DataFrame([*rows.values(), *loose], columns=_COLUMNS)
    table, unmatched = join_metadata(table, given)
    add_flag(table, table["sample"].isin(unwanted), "skip")
    unmatched += sorted(set(unwanted) - set(table["sample"]))
    table = table.sort_values(["time", "sample"], ignore_index=True)
    if output is not None:
        write_table(table, output)
        record = {
            "command": "plankton samples",
            "inputs": [str(item) for item in items],
            "metadata": metadata if is_path(metadata) else None,
            "skip": skip,
            "skipped": [asdict(item) for item in skipped],
        }
        write_run_record(output, record)
    table.attrs = {"skipped": warn_of(skipped), "unmatched": unmatched}
    if page:
        from imgphyto.plankton.pages.count_pages import write_samples_page

        write_samples_page(page, table)
    return table


def sample_table(source: Inputs, workers: int | None) -> tuple[pd.DataFrame, list[Skipped]]:
    """Take a table of samples as it is, or make one from raw data."""
    if isinstance(source, pd.DataFrame) or is_table(source):
        return join_metadata(read_metadata(source), None)[0], []
    table = samples(source, workers=workers)
    skipped, table.attrs = table.attrs["skipped"], {}
    return table, skipped
