"""Classify 100,000 and a million images into run folders, then reclassify from stored features.

python -m benchmarks.scale_million [IMAGES]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.scale_archive import Cost, build_archive, cost_of, start_classify, train_model

IMAGES_A_BIN = 2000


def report(title: str, images: int, cost: Cost) -> None:
    tenth = len(cost.worker_mb) // 10 + 1
    print(
        f"{title} {images:,}: {1000 * cost.processor_s / images:.3f} ms of processor an image, "
        f"{cost.wall_s:.0f} s by the clock. Peak MB: parent {cost.parent_mb:.0f}, worker "
        f"{max(cost.worker_mb):.0f} (first fifth {max(cost.worker_mb[: 2 * tenth]):.0f}, "
        f"last tenth {max(cost.worker_mb[-tenth:]):.0f})",
        flush=True,
    )


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main(most: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        model, other_model = train_model(work, "whoi4"), train_model(work, "isiis22")
        for images in (most // 10, most):
            raw = build_archive(work / f"raw{images}", images // IMAGES_A_BIN, IMAGES_A_BIN)
            run = work / f"run{images}"
            report("Classify", images, cost_of(start_classify(raw, model, run)))
            sizes = {"raw": raw, "features": run / "features", "results": run / "images"}
            print({kind: round(bytes_in(path) / images) for kind, path in sizes.items()}, "B each")
            if images < most:
                report("Reclassify", images, cost_of(start_classify(raw, other_model, run)))
                print(f"With 22 classes, results take {bytes_in(run / 'images') / images:.0f} B")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
