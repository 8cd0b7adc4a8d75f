"""Where a table sits in its text: the separator, and the header below any title."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median_low

# How far down a file the separator and the header are looked for.
HEAD_ROWS = 200
_HEAD_CHARACTERS = 1 << 22
SPACES = " "
_ZEROS = str.maketrans("123456789", "0" * 9)
# Two numbers with a space between are what cutting `1,5 2,5` at its commas leaves.
_OTHER_MARKS = {
    mark: re.compile("[" + "\t;,|".replace(mark, "") + r"]|^\d+ +-?\d+$")
    for mark in "\t;,|" + SPACES
}
_SPACED_NUMBERS = re.compile(r" (?<=\d ) *-?\d")
_ONE_COLUMN = "\x1f"
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
_GROUPED_NUMBER = re.compile(r"\s*[-+]?\d*([.,]\d{3})*([.,]\d*)?([eE][-+]?\d+)?\s*")
_CODE_FENCE = re.compile(r"\s*```\w*")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]+', re.IGNORECASE)


def find_separator(text: str) -> tuple[str, str]:
    """Return the separator, and the text with Excel's `sep=` line or a code fence blanked.

    The right separator is the one that cuts the most lines into cells free of the others.
    """
    if fence := _CODE_FENCE.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if hint := _EXCEL_HINT.match(text):
        return hint[1], "\n" + text[hint.end() :]
    start = (
        text[:_HEAD_CHARACTERS].replace("\r", "\n").split("\n", 10 * HEAD_ROWS)[: 10 * HEAD_ROWS]
    )
    lines = list(islice((line[:400] for line in start if line and not line.isspace()), HEAD_ROWS))
    # Lines that differ only in their digits vote alike.
    head = "\n".join(lines).translate(_ZEROS)
    shapes = Counter(head.split("\n")).items()
    votes = dict.fromkeys(_OTHER_MARKS, 0)
    for mark in filter(head.__contains__, _OTHER_MARKS):
        votes[mark] = sum(count for line, count in shapes if _cuts_cleanly(line, mark))
        if votes[mark] == len(lines):
            return mark, text
    if lines and not re.search(r"[\t;,|]", lines[0]):
        votes[_ONE_COLUMN] = 1 + sum(bool(_GROUPED_NUMBER.fullmatch(line)) for line in lines[1:])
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
        yield end, list(map(str.strip, cells))


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the first row that spans the rows below it and is not a remark."""
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        return None
    margin = min(_first_filled(rows[index]) for index in used)
    extents = [len(rows[index]) - _first_filled(rows[index][::-1]) - margin for index in used]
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
        # Titles over groups of columns leave gaps above the names.
        following = [rows[later][margin : margin + width] for later in used[place + 1 : place + 4]]
        if "" in row[1:width] and _are_names_and_numbers(following):
            continue
        if spans and 2 * named > width and 2 * named > extents[place + 1]:
            return index
    return used[-1] if extents[-1] > max(extents[:-1], default=0) else used[0]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _are_names_and_numbers(rows: Sequence[Sequence[str]]) -> bool:
    names = {cell for cell in rows[0] if cell[:1].isalpha()}
    has_numbers = [any(map(is_number, row)) for row in rows]
    return len(names) == len(rows[0]) and has_numbers == [False, True, True]


def _first_filled(row: Sequence[str]) -> int:
    return 0 if row[0] else row.index(next(filter(None, row)))


def _cuts_cleanly(line: str, separator: str) -> bool:
    if separator not in line:
        return False
    is_alone = [mark for mark in '\t;,|"' if mark in line] == [separator]
    if is_alone and not (SPACES in line and _SPACED_NUMBERS.search(line)):
        return True
    cells = next(split_rows(line, separator))[1]
    if separator == SPACES and "  " not in line and sum(map(is_number, cells)) < 2:
        return False
    mixed = filter(_OTHER_MARKS[separator].search, set(cells))
    return len(cells) > 1 and all(is_number(cell) and cell.count(",") == 1 for cell in mixed)
