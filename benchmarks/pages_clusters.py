"""How many images are named rightly if each of a review's clusters takes its commonest class.

python -m benchmarks.pages_clusters
"""

import os
import tempfile
from pathlib import Path

import pandas as pd

from imgphyto import plankton

if __name__ == "__main__":
    for name in ("whoi4", "isiis22"):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(os.environ["IMGPHYTO_DATA"], "plankton", name, "test")
            images = plankton.review(folder, Path(scratch, "review.html")).images
        counts = pd.crosstab(images["group"], images["id"].str.partition("/")[0])
        share = counts.max(axis=1).sum() / len(images)
        print(f"{name}: {len(images):,} images in {len(counts)} clusters, {share:.1%} right")
