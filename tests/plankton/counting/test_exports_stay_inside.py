import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest

from imgphyto import plankton


@pytest.mark.parametrize(
    "member", ["../../cell.png", "/cell.png", "..\\..\\cell.png", "C:/cell.png"]
)
@pytest.mark.parametrize("label", ["..", "../../up", "/up", "C:\\up"])
def test_names_in_a_zip_or_of_a_class_never_lead_outside_the_output(tmp_path, member, label):
    png = cv2.imencode(".png", np.full((30, 30), 200, np.uint8))[1].tobytes()
    with zipfile.ZipFile(archive := tmp_path / "images.zip", "w") as file:
        file.writestr(member, png)
        file.writestr("plain.png", png)
    labels = pd.DataFrame({"id": plankton.features(archive)["id"], "class": label})
    plankton.export(archive, out := tmp_path / "a/b/out", format="images", labels=labels)
    written = list(tmp_path.rglob("*.png"))
    assert len(written) == len(labels)
    assert all(path.parent.parent == out for path in written)
