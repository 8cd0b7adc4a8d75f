import os
import subprocess
import sys

import numpy as np
from PIL import Image


def test_a_name_that_the_terminal_cannot_show_does_not_end_a_command(tmp_path):
    Image.fromarray(np.zeros((9, 9), np.uint8)).save(tmp_path / "a.png")
    command = ["plankton", "features", tmp_path / "a.png", "-o", tmp_path / "珪藻.csv"]
    done = subprocess.run(
        [sys.executable, "-m", "imgphyto", *command],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (done.returncode, rb"\u73ea\u85fb.csv" in done.stdout) == (0, True)
