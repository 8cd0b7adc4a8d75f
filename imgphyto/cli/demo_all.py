"""`imgphyto demo`: each job in turn, in a folder of its own."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from imgphyto.cli import demo_fluorescence, demo_photos, demo_plankton
from imgphyto.report.page import Links, Section, page_title, write_page


def run(folder: Path, *, workers: int | None) -> None:
    folder = _unused(folder)
    parts = {"plankton": demo_plankton, "photos": demo_photos, "fluorescence": demo_fluorescence}
    for name, part in parts.items():
        print(f"\n== {name.capitalize()} ==")
        (folder / name).mkdir(parents=True)
        part.run(folder / name, workers=workers)
    index = _write_index(folder, parts)
    print(f"\nThe synthetic input and all results are in {folder}. To see them, open")
    print(index.resolve().as_uri())


def _write_index(folder: Path, parts: Iterable[str]) -> Path:
    sections = [Section("", ["Everything here was made from synthetic data."])]
    for name in parts:
        pages = sorted((folder / name).rglob("*.html"), key=lambda page: page.stat().st_mtime_ns)
        paths = [page.relative_to(folder).as_posix() for page in pages]
        links = {f"{page_title(folder / path)} ({path})": path for path in paths}
        sections.append(Section(name.capitalize(), [Links(links)]))
    return write_page(folder / "index.html", "imgphyto demo", sections)


def _unused(folder: Path) -> Path:
    """Return `folder` if it is empty, or else a new one inside it: nothing is overwritten."""
    if not folder.exists() or not any(folder.iterdir()):
        return folder
    return next(path for n in count(2) if not (path := folder / f"demo-{n}").exists())
