"""The demo's photo series."""

from pathlib import Path

import pandas as pd

from imgphyto import photos
from imgphyto.io.photo_files import write_picture
from imgphyto.io.table_writer import write_table
from imgphyto.synthetic.algae_series import SPACING_MM, algae_series


def run(folder: Path, *, workers: int | None) -> None:
    """Draw a synthetic series into `folder`, train on three of its photos, and measure all."""
    weeks = list(algae_series())
    for week in weeks:
        write_picture(week.photo, folder / "series" / week.name)
    truth = pd.concat([week.truth for week in weeks]).astype({"date": str})
    write_table(truth[["photo", "date", "subject", "treatment"]], folder / "metadata.csv")
    write_table(pd.concat([week.labels for week in weeks[::3]]), folder / "labels.csv")

    model = photos.train(
        folder / "series",
        folder / "labels.csv",
        folder / "algae.model",
        reference="six-circles",
        spacing_mm=SPACING_MM,
        workers=workers,
    )
    measured = photos.measure(
        folder / "series",
        model,
        folder / "results",
        metadata=folder / "metadata.csv",
        order="left-to-right",
        workers=workers,
    ).subjects

    photos.label(folder / "series", folder / "label.html", labels=folder / "labels.csv", workers=1)

    print(f"Photos: {len(weeks)} weeks of two synthetic algae, under changing light and zoom")
    for subject, rows in measured.groupby("subject"):
        ours, true = rows.iloc[-1], truth[truth["subject"] == subject].iloc[-1]
        print(
            f"  {subject} ({ours.treatment}) ends at {ours.relative_size:.2f} of its first size: "
            f"{ours.area_mm2:.0f} mm2 (true {true.area_mm2:.0f}), "
            f"hue {ours.hue_deg:.1f} (true {true.hue_deg:.1f})"
        )
    print(f"  Masks, overlays, tables and a report: {folder / 'results'}")
