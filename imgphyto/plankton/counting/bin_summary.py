"""What one raw bin says about its sample, and what is wrong with it."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.io.ifcb_bin import ImageIndex, is_old_style, start_time
from imgphyto.io.ifcb_header import Header
from imgphyto.io.ifcb_volume import analysed_volume
from imgphyto.plankton.sources import BinImages, RawBin
from imgphyto.records.errors import InputError

_FRESH_FIX = pd.Timedelta(hours=1)


def summarise_bin(raw: RawBin) -> dict[str, Any]:
    """A row of the samples table. A bin that cannot be read still gets one, with a flag."""
    header, adc, images = Header({}), np.empty((0, 0)), None
    with suppress(InputError):
        header = Header.parse(raw.store.read(raw.hdr)) if raw.hdr else header
    with suppress(InputError):
        adc = raw.read_adc()
        images = len(ImageIndex.from_adc(adc, raw.name, old_style=is_old_style(raw.name)).numbers)
    opened, *surplus_pixels = raw.open()
    if surplus_pixels or (images or 0) < header.number("roiCount"):
        # The .adc is cut short, so the number of images is unknown.
        images = None
    is_whole = images is not None and isinstance(opened, BinImages)

    volume = analysed_volume(raw.name, header, adc, whole=images is not None)
    position, is_stale = _position(header, raw.name)
    faults = {
        "incomplete": not is_whole,
        "no_header": raw.hdr is None,
        "empty": is_whole and images == 0,
        "beads": header.is_bead_run,
        "unusual_speed": header.has_unusual_speed,
        "stale_position": is_stale,
    }
    return {
        "sample": raw.name,
        "images": images,
        "volume_ml": volume.ml,
        "flags": ";".join([name for name, is_there in faults.items() if is_there] + volume.flags),
        **position,
        "volume_source": volume.source,
        "run_s": volume.times.run_s,
        "inhibit_s": volume.times.inhibit_s,
        "dashboard_volume_ml": volume.dashboard_ml,
    }


def _position(header: Header, name: str) -> tuple[dict[str, float], bool]:
    """The position, and whether it was dropped because the fix is from another time."""
    latitude, longitude = header.number("gpsLatitude"), header.number("gpsLongitude")
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        return {}, False
    fixed = pd.to_datetime(header.text("gpsTimeFromFix"), utc=True, errors="coerce")
    with suppress(InputError):
        if pd.notna(fixed) and abs(fixed - start_time(name)) > _FRESH_FIX:
            return {}, True
    return {"latitude": latitude, "longitude": longitude}, False
