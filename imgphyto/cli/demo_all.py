"""`imgphyto demo`: each job in turn, in a folder of its own."""

from itertools import count
from pathlib import Path

from imgphyto.cli import demo_fluorescence, demo_photos, demo_plankton


def run(folder: Path, *, workers: int | None) -> None:
    folder = _unused(folder)
    parts = {"plankton": demo_plankton, "photos": demo_photos, "fluorescence": demo_fluorescence}
    for name, part in parts.items():
        print(f"\n== {name.capitalize()} ==")
        (folder / name).mkdir(parents=True)
        part.run(folder / name, workers=workers)
    print(f"\nThe synthetic input and all results are in {folder}.")


def _unused(folder: Path) -> Path:
    """Return `folder` if it is empty, or else a new one inside it: nothing is overwritten."""
    if not folder.exists() or not any(folder.iterdir()):
        return folder
    return next(path for n in count(2) if not (path := folder / f"demo-{n}").exists())
