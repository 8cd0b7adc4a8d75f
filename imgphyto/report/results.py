"""What results share: a summary for notebooks, and the place of their page.

The page template is imported only when it is used, so runs without a report do not pay for it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from imgphyto.records.errors import Skipped

if TYPE_CHECKING:
    from imgphyto.report.page import Block

# A page's path; or True for `report.html` if the output is a folder; or False or None for no page.
Report: TypeAlias = bool | str | Path | None


class Summarised:
    """A result whose `overview` opens its page, and is what a notebook shows of it."""

    TITLE: ClassVar[str]

    def overview(self) -> list:
        """Return facts, notices and tables, as the blocks of a page."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from imgphyto.report.page import summary_html

        return summary_html(self.TITLE, *self.overview())


def remarks(notes: Sequence[str], skipped: Sequence[Skipped]) -> "list[Block]":
    """Return a run's notes, and what it had to leave out, as notices."""
    from imgphyto.report.page import Notice

    if skipped:
        notes = [*notes, f"Skipped {len(skipped):,}. The first: {skipped[0].reason}"]
    return [Notice(note) for note in notes]


def page_path(report: Report, folder: str | Path | None, *inputs: object) -> Path | None:
    """Return where a run's page goes, if anywhere. Call it before any long work."""
    if not report or (report is True and folder is None):
        return None
    from imgphyto.report.page import REPORT_NAME, check_page_path

    return check_page_path(Path(folder or "", REPORT_NAME) if report is True else report, *inputs)
