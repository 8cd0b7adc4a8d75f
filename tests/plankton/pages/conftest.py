import numpy as np
import pytest

from imgphyto import plankton
from imgphyto.synthetic.ifcb_bins import write_bin
from imgphyto.synthetic.plankton import CLASSES, draw_plankton


@pytest.fixture(scope="session")
def bins(tmp_path_factory):
    """Two bins of 4.75 mL with the five classes in turn, six times over, and a bead run."""
    folder, rng = tmp_path_factory.mktemp("pages") / "raw", np.random.default_rng(1)
    for day in (1, 2):
        images = [draw_plankton(name, rng) for name in CLASSES * 6]
        write_bin(folder, f"D2024050{day}T120000_IFCB000", images)
    write_bin(folder, "D20240503T120000_IFCB000", images[:5], header={"runType": "BEADS"})
    return folder


@pytest.fixture(scope="session")
def classified(bins, model_file):
    plankton.classify(bins, model_file, bins.parent / "classes.csv", threshold=0, workers=1)
    return bins.parent / "classes.csv"
