"""One bin's annotations, as WHOI's MATLAB tool `manual_classify` saves them."""

from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.io.ifcb_bin import image_id
from imgphyto.io.matlab import cell_strings, open_mat
from imgphyto.records.errors import InputError

_NUMBER, _MANUAL, _AUTOMATIC = 0, 1, 2


def read_whoi_annotations(path: Path, bin_name: str) -> pd.DataFrame:
    """Return `id`, `class` and `status` for every image that has a class of any kind.

    The status is `manual`, `default` (the class that untouched images hold) or `machine`.
    A machine's class is left empty.
    """
    with open_mat(path, "an annotation file") as mat:
        names = np.array(["", *cell_strings(mat["class2use_manual"])], object)
        default = (cell_strings(mat.get("default_class_original", [])) or ["unclassified"])[0]
        rows = np.asarray(mat["classlist"], float)
        rows = rows[np.isfinite(rows[:, _MANUAL : _AUTOMATIC + 1]).any(1)]
        codes = np.nan_to_num(rows[:, _MANUAL]).astype(int)
        ids = [image_id(bin_name, int(number)) for number in rows[:, _NUMBER]]
    if len(outside := codes[(codes < 0) | (codes >= len(names))]):
        raise InputError(
            f"{path} uses class number {outside[0]}, but its class2use_manual has "
            f"{len(names) - 1} names. Save it again with the full class list."
        )
    classes = names[codes]
    status = np.select([classes == "", classes == default], ["machine", "default"], "manual")
    return pd.DataFrame({"id": ids, "sample": bin_name, "class": classes, "status": status})
