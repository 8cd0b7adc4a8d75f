import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.plankton_sets import agreement, pictures, run_peer
from imgphyto import plankton

OLD_BIN = "IFCB5_2012_028_081515"


def test_synthetic_images_agree_with_whois_extractor(library):
    found = pictures(library / "test")
    assert agreement(found, map(run_peer, found)) == (1, 1)


@pytest.mark.parametrize(("name", "every"), [("bins", 3), ("whoi4/test", 4)])
def test_real_images_agree_with_whois_extractor(real_data, name, every):
    found = pictures(real_data / "plankton" / name)[::every]
    assert min(agreement(found, map(run_peer, found))) >= 0.99


def test_the_stitched_bin_equals_whois_published_files(real_data):
    raw, products = real_data / "plankton/bins" / OLD_BIN, real_data / "plankton/products/whoi_v4"
    expected = pd.read_csv(products / f"{OLD_BIN}_features_v4.csv", index_col="roi_number")
    table = plankton.features(raw)
    assert list(table["id"]) == [f"{OLD_BIN}_{number:05d}" for number in (1, 2, 3, 5, 6)]
    np.testing.assert_allclose(table[expected.columns], expected, rtol=0.01)
    stitched = pictures(raw)[2]
    assert stitched.pixels.shape == (86, 263)
    assert set(stitched.pixels[stitched.gap]) == {203}
    with zipfile.ZipFile(products / f"{OLD_BIN}_blobs_v4.zip") as blobs:
        mask = np.array(Image.open(io.BytesIO(blobs.read(f"{stitched.id}.png")))) > 0
    assert np.array_equal(plankton.find_particle(stitched.pixels, stitched.gap).mask, mask)


@pytest.mark.parametrize(
    ("recipe", "name", "floor"),
    [
        ("paper", "whoi4", 0.975),
        ("paper", "isiis22", 0.72),
        ("fast", "whoi4", 0.99),
        ("fast", "isiis22", 0.81),
    ],
)
def test_accuracy_on_real_images(real_data, recipe, name, floor):
    model = plankton.train(real_data / "plankton" / name / "train", recipe=recipe)
    assert plankton.evaluate(real_data / "plankton" / name / "test", model).accuracy >= floor
