"""A folder that takes one command's tables, and never replaces anything else."""

import json
from collections.abc import Iterable
from pathlib import Path

from imgphyto.io.existing_outputs import refuse_overwriting_input
from imgphyto.io.table_writer import names_a_table
from imgphyto.records.errors import InputError


def check_table_folder(
    folder: str | Path, command: str, tables: Iterable[str], inputs: Iterable[object]
) -> None:
    """Refuse a folder in which `command` would replace an input, or a file that it did not write.

    A command marks its folder by the key `command` in the run's record.
    """
    if Path(folder).is_file() or names_a_table(folder):
        raise InputError(f"{folder} names a file, but there are several tables. Name a folder.")
    record = Path(folder, "run.json")
    paths = [*(Path(folder, f"{name}.csv") for name in tables), Path(folder, "report.html"), record]
    for path in paths:
        refuse_overwriting_input(path, *inputs)
    taken = [path for path in paths if path.exists()]
    if taken and _command_of(record) != command:
        raise InputError(f"`{command}` would replace {taken[0]}. Choose another folder.")


def _command_of(record: Path) -> str | None:
    try:
        return json.loads(record.read_bytes())["command"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
