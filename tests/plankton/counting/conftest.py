import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from imgphyto.synthetic.scores import draw_scores


@pytest.fixture(scope="session")
def classified():
    """Make a sample's results, with the columns of `classify` and `true_class`."""
    classes = np.array(["Chaetoceros_sp", "ciliate", "detritus", "nano"])

    def make(sample, counts, seed=0, skill=2.0):
        rng = np.random.default_rng(seed)
        codes = rng.permutation(np.repeat(np.arange(4), counts))
        scores = draw_scores(codes, 4, rng, skill=skill)
        return pd.DataFrame(
            {
                "id": [f"{sample}_{number:05d}" for number in range(1, len(codes) + 1)],
                "sample": sample,
                "class": classes[scores.argmax(1)],
                "best_class": classes[scores.argmax(1)],
                "true_class": classes[codes],
                "EquivDiameter": np.array([60.0, 40, 20, 10])[codes],
                "summedBiovolume": np.array([80_000.0, 8000, 800, 80])[codes],
                **{f"score_{name}": scores[:, j] for j, name in enumerate(classes)},
            }
        )

    return make


@pytest.fixture(scope="session")
def write_annotations():
    """Save rows of (manual, automatic) class numbers as `manual_classify` does."""

    def write(path, names, rows):
        classlist = np.column_stack([np.arange(len(rows)) + 1, np.array(rows, float)])
        path.parent.mkdir(exist_ok=True)
        savemat(path, {"classlist": classlist, "class2use_manual": np.array(names, object)})
        return path

    return write
