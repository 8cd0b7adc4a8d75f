"""From synthetic raw bins to a bloom's corrected time series, with 95% intervals.

python examples/plankton_concentrations.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from imgphyto import plankton
from imgphyto.synthetic.bloom import write_bloom
from imgphyto.synthetic.ifcb_bins import write_class_folders

folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else "bloom"), np.random.default_rng(0)
model = plankton.train(write_class_folders(folder / "library", 30, rng))
truth = write_bloom(folder / "raw", "flagellate", 9, rng)

found = plankton.abundance(
    plankton.classify(folder / "raw", model),
    samples=plankton.samples(folder / "raw"),
    calibration=plankton.calibrate(model=model),
    pixels_per_um=2.77,
)
table = truth.merge(found.table)

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for panel, name in zip(axes, ("flagellate", "centric"), strict=True):
    rows = table[table["class"] == name]
    days = rows["time"].dt.day
    panel.fill_between(days, rows["images_per_ml_low"], rows["images_per_ml_high"], alpha=0.2)
    panel.plot(days, rows["images_per_ml"], label="corrected")
    panel.plot(days, rows["count"] / rows["volume_ml"], "--", label="raw")
    panel.plot(days, rows["true_count"] / rows["volume_ml"], "k.", label="true")
    panel.set(title=name, xlabel="Day", ylabel="Images per mL", ylim=(0, None))
axes[0].legend()
figure.savefig(folder / "bloom.png")
