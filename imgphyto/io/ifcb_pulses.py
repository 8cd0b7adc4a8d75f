"""The photomultiplier signals of each particle that triggered an IFCB."""

from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.io.ifcb_bin import TRIGGER, image_id, is_old_style, read_adc

MAIN_CHANNELS = ["scattering", "chlorophyll"]
_MISSING = -999
_FIRST_SIGNAL = 2
_OLD = ["chlorophyll", "chlorophyll_high_gain", "scattering", "scattering_high_gain"]
_INTEGRALS = ["scattering", "chlorophyll", "pmt_c", "pmt_d"]
_NEW = [*_INTEGRALS, *(f"{name}_peak" for name in _INTEGRALS), "time_of_flight"]


def read_pulses(path: str | Path) -> pd.DataFrame:
    """Read a bin's .adc: a row for each trigger, with the `id` of its first line."""
    path = Path(path)
    adc, old_style = read_adc(path), is_old_style(path.name)
    # A trigger with several images repeats its signals on each line.
    lines = np.flatnonzero(np.diff(adc[:, TRIGGER], prepend=np.nan) != 0)
    names = _OLD if old_style else _NEW
    signals = adc[lines, _FIRST_SIGNAL : _FIRST_SIGNAL + len(names)]
    signals = np.where(signals == _MISSING, np.nan, signals)
    # The old instruments record light as a negative voltage.
    pulses = pd.DataFrame(-signals if old_style else signals, columns=names)
    pulses.insert(0, "id", [image_id(path.stem, line + 1) for line in lines.tolist()])
    return pulses
