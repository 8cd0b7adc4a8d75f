"""Measure a synthetic photo series, and draw the result beside the truth.

python examples/photos_series.py [FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from imgphyto import photos
from imgphyto.synthetic.algae_series import SPACING_MM, algae_series

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
weeks = list(algae_series())
series = {week.name: week.photo for week in weeks}
labels = pd.concat(week.labels for week in weeks[::3])
truth = pd.concat(week.truth for week in weeks)
metadata = truth[["photo", "date", "subject", "treatment"]]

model = photos.train(series, labels, reference="six-circles", spacing_mm=SPACING_MM)
with tempfile.TemporaryDirectory() as results:
    measured = photos.measure(series, model, results, metadata=metadata, order="left-to-right")
    overlays = [plt.imread(Path(results, "overlays", week.name)) for week in weeks[::2]]

figure, axes = plt.subplots(2, 4, figsize=(8, 3.3), layout="constrained")
for (above, below), week, overlay in zip(axes.T, weeks[::2], overlays, strict=True):
    above.imshow(week.photo)
    below.imshow(overlay)
    above.set(title=week.name, xticks=[], yticks=[])
    below.set(xticks=[], yticks=[])
axes[0, 0].set_ylabel("As taken")
axes[1, 0].set_ylabel("Overlay")
figure.savefig(folder / "overlays.jpg", dpi=110)

figure, (size, hue) = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
for subject, ours in measured.subjects.groupby("subject"):
    true = truth[truth["subject"] == subject]
    days = (ours["date"] - ours["first_date"]).dt.days
    size.plot(days, true["area_mm2"], color="0.7")
    size.plot(days, ours["area_mm2"], "o", label=f"{subject}, measured")
    hue.plot(days, (true["hue_deg"] + 180) % 360 - 180, color="0.7")
    hue.plot(days, (ours["hue_deg"] + 180) % 360 - 180, "o")
size.lines[0].set_label("Truth")
size.set(xlabel="Day", ylabel="Area (mm²)")
hue.set(xlabel="Day", ylabel="Hue (degrees from red)")
figure.legend(loc="outside right upper")
figure.savefig(folder / "size-and-hue.png", dpi=100)
