"""Draw the README's photo picture from the demo's synthetic data.

python docs/pictures/photos.py imgphyto-demo
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from imgphyto import photos

demo = Path(sys.argv[1], "photos")
pairs = photos.plot_correction(demo / "results", demo / "series")
pairs.axes[4].set_ylabel("Measured", fontsize=9)
trends = photos.plot_trends(demo / "results", measures="area_mm2,hue_deg")
trends.set_size_inches(pairs.get_figwidth(), 2.5)
trends.legends[0].set_title(None)

parts = []
for figure in (pairs, trends):
    figure.savefig(drawn := io.BytesIO(), dpi=90)
    parts.append(np.asarray(Image.open(drawn).convert("RGB")))
picture = Image.fromarray(np.vstack(parts))
picture.save(Path(__file__).with_suffix(".png"), optimize=True)
