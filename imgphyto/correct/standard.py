"""Bring every photo of a series to one light and one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from imgphyto.correct.illumination import THUMBNAIL_SIDE, background_gain, local_average_gain
from imgphyto.correct.layout import covered_by
from imgphyto.correct.patch_colours import colours_at, read_patches
from imgphyto.correct.thumbnail import thumbnail
from imgphyto.correct.tone import UNCHANGED, Tone, fit_tone
from imgphyto.records.reference import Flags, Floats, Reference, Rgb, Sighting

_UNCLIPPED = (2, 253)
_PHOTOS_WITH_BACKGROUND = 0.7
# A corrected colour this many levels from the series' own is not the same surface.
_MAX_ERROR = 35
_MAX_BACKGROUND_CAST = 1.8
_MAX_BACKGROUND_CHANGE = 0.4
_SAME_PROPORTIONS = 0.05


@dataclass(frozen=True)
class Light:
    """What one photo shows of its light. `seen` has the patches' colours, NaN if unusable."""

    longer_side: int
    elongation: float
    gain: Floats
    background: Floats | None
    sighting: Sighting | None
    seen: Floats

    @property
    def clipped(self) -> Flags:
        return (self.seen <= _UNCLIPPED[0]) | (self.seen >= _UNCLIPPED[1])

    @property
    def patch_colours(self) -> Floats:
        """The patches' colours once the light is made even."""
        if self.sighting is None:
            return self.seen
        patches = self.sighting.patches.resized(THUMBNAIL_SIDE / self.longer_side)
        return self.seen * colours_at(self.gain, patches.centres)

    def without_background(self) -> "Light":
        """In a series that has no background, a stretch of sand in one photo is not one either."""
        if self.background is None:
            return self
        return replace(self, gain=np.ones_like(self.gain), background=None)


@dataclass(frozen=True)
class Standard:
    """The series' typical photo. It is stored in the model, so later photos do not move it.

    `elongation` is the longer side over the shorter.
    """

    recipe: str
    longer_side: float
    background: Floats | None
    reference: Reference | None
    patch_colours: Floats
    px_per_unit: float
    elongation: float = np.nan

    @property
    def mm_per_px(self) -> float:
        known = self.reference and self.reference.mm_per_unit
        return known / self.px_per_unit if known else np.nan


@dataclass(frozen=True)
class Correction:
    """How to bring one photo to the standard. If not `trusted`, it must not join the others.

    Lengths are multiplied by `zoom`. `used` tells which patches took part.
    """

    gain: Floats
    tone: Tone
    zoom: float
    trusted: bool
    used: Flags
    fit: float
    flags: list[str]

    @property
    def known_zoom(self) -> float:
        """NaN where `zoom` is a guess, fit to size a filter but not to scale an area."""
        return self.zoom if self.trusted and "scale_unknown" not in self.flags else np.nan


def read_light(photo: Rgb, sighting: Sighting | None, recipe: str) -> Light:
    small, longer_side = thumbnail(photo, THUMBNAIL_SIDE), max(photo.shape[:2])
    patches = sighting and sighting.patches.resized(THUMBNAIL_SIDE / longer_side)
    gain, background = np.ones(small.shape), None
    if recipe == "paper":
        gain = local_average_gain(photo)
    else:
        covered = covered_by(patches, small.shape) if patches else np.zeros(small.shape[:2], bool)
        gain, background = background_gain(small, covered) or (gain, background)
    seen = np.empty((0, 3))
    if sighting:
        seen, even = read_patches(photo, sighting.patches)
        seen[~(sighting.usable & even)] = np.nan
    return Light(longer_side, longer_side / min(photo.shape[:2]), gain, background, sighting, seen)


def series_standard(lights: Sequence[Light], reference: Reference | None, recipe: str) -> Standard:
    """The medians over a series. With a reference, some photo must show it."""
    backgrounds = [light.background for light in lights if light.background is not None]
    has_background = len(backgrounds) >= _PHOTOS_WITH_BACKGROUND * len(lights)
    lights = lights if has_background else [light.without_background() for light in lights]
    colours, px_per_unit = np.empty((0, 3)), np.nan
    if sighted := [light for light in lights if light.sighting]:
        seen = pd.DataFrame([light.patch_colours.ravel() for light in sighted])
        mostly_clipped = np.mean([light.clipped for light in sighted], axis=0) > 0.5
        colours = np.where(mostly_clipped, np.nan, seen.median().to_numpy().reshape(-1, 3))
        px_per_unit = np.median([light.sighting.px_per_unit for light in lights if light.sighting])
    return Standard(
        recipe,
        float(np.median([light.longer_side for light in lights])),
        np.median(backgrounds, axis=0) if has_background else None,
        reference,
        colours,
        float(px_per_unit),
        float(np.median([light.elongation for light in lights])),
    )


def plan_correction(light: Light, standard: Standard) -> Correction:
    """Decide how to correct a photo, and whether the result can be trusted."""
    if standard.background is None:
        light = light.without_background()
    gain = light.gain
    # With no reference to tell the zoom, photos are taken to show the same field of view.
    zoom = standard.longer_side / light.longer_side
    if standard.reference is None:
        return _by_background(light, standard, gain, zoom)
    nothing_used = np.zeros(len(standard.patch_colours), bool)
    if light.sighting is None:
        return Correction(gain, UNCHANGED, zoom, False, nothing_used, 0, ["reference_lost"])

    colours = light.patch_colours
    seen, target, flags = np.where(light.clipped, np.nan, colours), standard.patch_colours, []
    tone = fit_tone(seen, target, with_gain=standard.recipe != "paper")
    if standard.background is not None:
        # Another tray, or none, must not be made to look like the series' own.
        if light.background is not None and _is_near(tone(light.background), standard.background):
            seen = np.vstack([seen, light.background])
            target = np.vstack([target, standard.background])
            tone = fit_tone(seen, target, with_gain=True)
        else:
            flags.append("background_lost")
    errors = np.nan_to_num(np.abs(tone(seen) - target)).max(axis=1)[: len(colours)]
    used = np.isfinite(colours[:, 0]) & (errors < _MAX_ERROR)
    fit = float(np.mean(used * (1 - (errors / _MAX_ERROR) ** 2)))
    if used.sum() < standard.reference.patches_needed:
        return Correction(gain, UNCHANGED, zoom, False, nothing_used, fit, ["reference_wrong"])
    flags += [] if used.all() else ["reference_partial"]
    zoom = standard.px_per_unit / light.sighting.px_per_unit
    return Correction(gain, tone, zoom, True, used, fit, flags)


def _is_near(colour: Floats, other: Floats) -> bool:
    return bool(np.abs(np.log(colour / other)).max() < _MAX_BACKGROUND_CHANGE)


def _by_background(light: Light, standard: Standard, gain: Floats, zoom: float) -> Correction:
    """With no reference, a plain background serves as a grey card."""
    # A resized photo keeps its proportions, and a cropped one seldom does.
    is_cropped = abs(light.elongation / standard.elongation - 1) > _SAME_PROPORTIONS
    flags = ["scale_unknown" if is_cropped else "size_differs"] if zoom != 1 else []
    tone, trusted = UNCHANGED, True
    if standard.background is not None:
        cast = np.nan if light.background is None else standard.background / light.background
        trusted = bool(np.max(cast) < _MAX_BACKGROUND_CAST * np.min(cast))
        tone = Tone(np.asarray(cast), np.ones(3)) if trusted else UNCHANGED
        flags += [] if trusted else ["background_lost"]
    return Correction(gain, tone, zoom, trusted, np.zeros(0, bool), np.nan, flags)
