"""Points from Coral Point Count with Excel extensions (.cpc)."""

import csv
from pathlib import Path

from imgphyto.io.tables import read_text
from imgphyto.records.errors import InputError
from imgphyto.records.marks import Frame, Mark, vertices

_COUNT_LINE = 5


def read_cpce(path: Path) -> list[Mark]:
    """Read the points that were given a code. They are in CPCe's units, as is the frame's size."""
    lines = read_text(path).splitlines()
    try:
        header, *rows = csv.reader(lines)
        frame = Frame((float(header[2]), float(header[3])), as_stored=True)
        count = int(rows[_COUNT_LINE - 1][0])
        rows = rows[_COUNT_LINE:]
        return [
            Mark(header[1], code[1], "point", vertices(list(map(float, place))), frame)
            for place, code in zip(rows[:count], rows[count : 2 * count], strict=True)
            if code[1]
        ]
    except (IndexError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is not a CPCe file, or is cut short.") from error
