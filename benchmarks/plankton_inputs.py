"""Plankton features on inputs that nobody tuned on, each beside WHOI's extractor.

Times are processor time on one core. The peer gets decoded pixels, and a sample of the large sets.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.plankton_sets import pictures, plankton_data, run_peer
from benchmarks.plankton_speed import timed
from imgphyto import plankton
from imgphyto.batch.threads import one_thread
from imgphyto.plankton.sources import Picture


def row(title, count, ours_ms, peer_images):
    _, peer_ms = timed(run_peer, [Picture("", "", image) for image in peer_images])
    ours, peer = ours_ms / count, peer_ms / len(peer_images)
    print(f"| {title} | {ours:.2f} | {peer:.1f} | {peer / ours:.0f}x |", flush=True)


def features(inputs, output=None):
    return timed(lambda items: plankton.features(items, output, workers=1), [inputs])[1]


def tiny_files(image, count):
    with tempfile.TemporaryDirectory() as name:
        content = cv2.imencode(".png", image)[1].tobytes()
        for number in range(count):
            Path(name, f"{number}.png").write_bytes(content)
        return features(name, Path(name, "features.parquet"))


def main():
    gallery = [picture.pixels for picture in pictures(plankton_data() / "whoi_gallery")][::20]
    natural = [picture.pixels for picture in pictures(plankton_data() / "bins")][::5]
    features(natural)
    print("| Input | Ours, ms an image | Peer, ms | Ratio |\n|---|---|---|---|")
    row(f"whoi_gallery, {len(gallery)} images", len(gallery), features(gallery), gallery)
    for title, size in (("Full frames", (1380, 1034)), ("Prime sizes", (401, 211))):
        images = [cv2.resize(image, size) for image in gallery[: 1 + 1_500_000 // np.prod(size)]]
        row(f"{title}, {size[0]} x {size[1]}", len(images), features(images), images)
    loop_ms = sum(features(image) for image in natural)
    row("One array a call", len(natural), loop_ms, natural)
    tiny = cv2.resize(natural[0], (24, 20), interpolation=cv2.INTER_AREA)
    for count in (10_000, 100_000):
        row(f"{count:,} files of 24 x 20, to Parquet", count, tiny_files(tiny, count), [tiny] * 50)


if __name__ == "__main__":
    with one_thread():
        main()
