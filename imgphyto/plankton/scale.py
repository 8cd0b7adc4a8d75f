"""`plankton scale`."""

from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.io.outputs import open_output
from imgphyto.learn.quantification.limits import Z_95
from imgphyto.plankton.counting.samples import name_facts
from imgphyto.plankton.inputs import Inputs, RawBin, as_list, find_sources, nothing_found
from imgphyto.plankton.measurement import Measured, Measurer
from imgphyto.plankton.run_folder import over_images
from imgphyto.records.arrays import Floats
from imgphyto.records.errors import InputError, Skipped, with_remarks

_SHAPE = ["EquivDiameter", "MinorAxisLength", "MajorAxisLength", "Solidity", "numBlobs"]
# Two beads that touch are twice as long as wide.
_LEAST_ROUNDNESS, _LEAST_SOLIDITY = 0.85, 0.9
# Calibration beads vary by a few percent in diameter, and living cells by several times that.
_NEAR, _MOST_SPREAD = 0.15, 0.06
_LEAST_BEADS, _LEAST_SHARE = 20, 0.5


def scale(
    inputs: Inputs,
    output: str | Path | None = None,
    *,
    bead_um: float,
    workers: int | None = None,
) -> pd.DataFrame:
    """Measure pixels per µm from runs of beads of one known size.

    The beads get the same masks as plankton, so the scale suits our sizes and biovolumes.

    Parameters
    ----------
    inputs : path or list of paths
        Raw bins or folders of images. If some bins' headers say that they are bead runs, only
        those are measured.
    output : path, optional
        A .csv or .parquet table to write.
    bead_um : float
        The beads' diameter in µm, from their label.
    workers : int, optional
        The number of processes. The default is one for each core.

    Returns
    -------
    DataFrame
        A row for each run: its `images`, the single `beads` among them, their mean `diameter_px`
        and its relative `spread`, and `pixels_per_um` with the 95% limits of that mean.
        `attrs["skipped"]` lists the runs that have no beads.

    Examples
    --------
    >>> radius = np.hypot(*np.ogrid[-30:31, -30:31])
    >>> bead = np.where(radius < 15, 60, 200).astype(np.uint8)
    >>> round(scale([bead] * 20, bead_um=10, workers=1)["pixels_per_um"][0])
    3
    """
    if not 0 < bead_um < np.inf:
        raise InputError(f"The beads' diameter must be above 0 µm, not {bead_um}.")
    items = as_list(inputs)
    with open_output("plankton scale", output, inputs=items) as out:
        sources = list(find_sources(items))
        marked = [s for s in sources if isinstance(s, RawBin) and s.contents().header.is_bead_run]
        skipped = [source for source in sources if marked and isinstance(source, Skipped)]
        shapes: dict[str, list[Floats]] = {raw.name: [] for raw in marked}
        measured: Measured
        for measured in over_images(Measurer(), lambda: marked or sources, workers):
            skipped += measured.skipped
            for sample, row in zip(measured.samples, measured.columns(_SHAPE), strict=True):
                shapes.setdefault(sample, []).append(row)
        runs = [_run(name, np.reshape(rows, (-1, 5)), bead_um) for name, rows in shapes.items()]
        skipped = [run for run in runs if isinstance(run, Skipped)] + skipped
        table = pd.DataFrame([run for run in runs if not isinstance(run, Skipped)])
        if table.empty:
            raise InputError(skipped[0].reason) if skipped else nothing_found(items)
        notes = [] if marked else ["No header marks a bead run, so all input was taken for beads."]
        out.record.settings["bead_um"] = bead_um
        out.record.notes, out.record.skipped = notes, skipped
        out.write_table(table)
    return with_remarks(table, skipped, notes)


def _run(sample: str, shapes: Floats, bead_um: float) -> dict[str, object] | Skipped:
    diameters, minor, major, solidity, blobs = shapes.T
    is_round = (blobs == 1) & (minor >= _LEAST_ROUNDNESS * major) & (solidity >= _LEAST_SOLIDITY)
    sizes = diameters[is_round]
    beads = sizes[np.abs(sizes / np.median(sizes) - 1) <= _NEAR] if len(sizes) else sizes
    is_enough = len(beads) >= max(_LEAST_BEADS, _LEAST_SHARE * len(shapes))
    if not is_enough or (spread := beads.std(ddof=1) / beads.mean()) > _MOST_SPREAD:
        cause = "they vary too much" if is_enough else f"it takes {_LEAST_BEADS}, and half of all"
        reason = (
            f"{sample or 'The input'} shows no beads of one size: {len(beads):,} of its "
            f"{len(shapes):,} images are round and alike, and {cause}."
        )
        return Skipped(sample, reason, "unusable")
    time, instrument = name_facts(sample)
    pixels_per_um, margin = beads.mean() / bead_um, Z_95 * spread / np.sqrt(len(beads))
    return {
        "sample": sample,
        "time": time,
        "instrument": instrument,
        "images": len(shapes),
        "beads": len(beads),
        "diameter_px": beads.mean(),
        "spread": spread,
        "pixels_per_um": pixels_per_um,
        "pixels_per_um_low": pixels_per_um * (1 - margin),
        "pixels_per_um_high": pixels_per_um * (1 + margin),
    }
