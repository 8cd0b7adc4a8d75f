"""Point accuracy on reef quadrats, training on one transect and testing on the other.

python -m benchmarks.photos_reefs

Photos and points: Moorea Labeled Corals (MCR LTER; Beijbom et al. 2012).
"""

import os
import time
from pathlib import Path

import numpy as np

from imgphyto import photos

TRANSECTS = ("pole1-2", "pole2-3")


def main():
    folder = Path(os.environ["IMGPHYTO_DATA"]) / "photos" / "moorea"
    for recipe in ("fast", "paper"):
        accuracies, seconds = [], []
        for known, unknown in (TRANSECTS, TRANSECTS[::-1]):
            model = photos.train(folder / known, folder / f"{known}.csv", recipe=recipe, workers=1)
            scores = photos.evaluate(folder / unknown, folder / f"{unknown}.csv", model, workers=1)
            start = time.process_time()
            photos.measure(folder / unknown, model, workers=1)
            seconds.append((time.process_time() - start) / len(scores.photos))
            accuracies.append(scores.accuracy)
        print(f"{recipe}: accuracy {np.mean(accuracies):.3f}, {np.mean(seconds):.2f} s a photo")


if __name__ == "__main__":
    main()
