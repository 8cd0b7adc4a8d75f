"""Where a table sits in its text: the separator, and the header below any title."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median_low

# How far down a file the separator and the header are looked for.
HEAD_ROWS = 200
SPACES = " "
_ONE_COLUMN = "\x1f"
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]+', re.IGNORECASE)


def find_separator(text: str) -> tuple[str, str]:
    """Return the separator, and the text with Excel's `sep=` line blanked.

    The right separator is the one that cuts the most lines into cells free of the others.
    """
    if hint := _EXCEL_HINT.match(text):
        return hint[1], "\n" + text[hint.end() :]
    filled = (line[0].strip("\r\n")[:400] for line in _LINE.finditer(text) if line[0].strip())
    lines = list(islice(filled, HEAD_ROWS))
    votes = {mark: sum(_cuts_cleanly(line, mark) for line in lines) for mark in "\t;,|" + SPACES}
    if lines and not re.search(r"[\t;,|]", lines[0]):
        votes[_ONE_COLUMN] = 1 + sum(map(is_number, lines[1:]))
    return max(votes, key=votes.__getitem__), text


def split_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's stripped cells, with the offset in `text` at which the row ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(text):
            end = line.end()
            yield line[0].strip() if separator == SPACES else line[0]

    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        yield end, [cell.strip() for cell in cells]


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the first row that spans the rows below it and is not a remark."""
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        return None
    margin = min(next(i for i, cell in enumerate(rows[index]) if cell) for index in used)
    extents = [max(i for i, cell in enumerate(rows[index]) if cell) + 1 - margin for index in used]
    for place, index in enumerate(used[:-1]):
        row, below = rows[index][margin:], rows[used[place + 1]]
        width = median_low(extents[place + 1 :])
        # The corner above row names may be blank, or absent as in R's write.table.
        named = 1 + sum(map(bool, row[1:]))
        lacks_corner = extents[place] == width - 1 > 1 and any(map(is_number, below))
        spans = extents[place] >= width or (lacks_corner and extents[place + 1] == width)
        is_remark = row[0].startswith("#") or row[0].endswith(":")
        if is_remark and (below[margin].startswith("#") or not any(map(is_number, below))):
            continue
        if spans and 2 * named > width and 2 * named > extents[place + 1]:
            return index
    return used[-1] if extents[-1] > max(extents[:-1], default=0) else used[0]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _cuts_cleanly(line: str, separator: str) -> bool:
    if separator not in line:
        return False
    cells = next(split_rows(line, separator))[1]
    if separator == SPACES and "  " not in line and sum(map(is_number, cells)) < 2:
        return False
    # Two numbers with a space between are what cutting `1,5 2,5` at its commas leaves.
    others = "[" + "\t;,|".replace(separator, "") + r"]|^\d+ +-?\d+$"
    return len(cells) > 1 and all(
        not re.search(others, cell) or (is_number(cell) and cell.count(",") == 1) for cell in cells
    )
