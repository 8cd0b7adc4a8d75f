"""Segment by two opinions: each pixel's colour, which is sharp, and its surroundings' texture."""

from dataclasses import dataclass

import cv2
import numpy as np

from imgphyto.learn.projection import Projection, project
from imgphyto.records.kernels import fast_kernel
from imgphyto.records.reference import Floats, Rgb
from imgphyto.segment.class_scores import ClassScores
from imgphyto.segment.colour_prototypes import median_colours, open_classes, opening_side

# Confidence is looked up by the best score's lead over the second, in this many steps from 0 to 1.
LEAD_STEPS = 128

# A cell's scores are shared out among 4 x 4 parts of the cells around it, by likeness of colour.
_PARTS, _REACH_CELLS, _SIGMA_CELLS = 4, 2, 1.0
# In units of the spread of colour within a class.
_SIGMA_COLOUR = 1.5


@dataclass(frozen=True)
class TextureSegmenter:
    """Each of `codes` scores `colour_share` of `by_colour`, and the rest of `by_texture`.

    `colour @ metric` has unit spread within a class; `colour_scale` times that suits the kernel.
    """

    codes: np.ndarray
    metric: Floats
    colour_scale: float
    by_colour: ClassScores
    projections: list[Projection]
    by_texture: ClassScores
    colour_share: float
    confidence: np.ndarray

    def segment(self, photo: Rgb, zoom: float, features: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class, and the chance that it is right, from 0 to 255.

        `features` are (rows, columns, features), on a grid that covers the photo.
        """
        medians = median_colours(photo, zoom)
        coarse = (1 - self.colour_share) * self._texture_scores(features, medians)
        medians = cv2.resize(medians, photo.shape[1::-1])
        colours, places = _colours_in(medians)
        fine = self.by_colour(self.colour_scale * colours @ self.metric)
        fine = np.ascontiguousarray(self.colour_share * unknown_as_background(fine, self.codes).T)
        classes, confidence = _decide(medians, places, fine, coarse, self.codes, self.confidence)
        del medians
        mask = open_classes(classes, opening_side(zoom))
        confidence[mask != classes] = self.confidence[0]
        return mask, confidence

    def _texture_scores(self, features: Floats, medians: Rgb) -> Floats:
        scores = self.by_texture(project(self.projections, features.reshape(-1, features.shape[2])))
        scores = scores.reshape(*features.shape[:2], -1)
        cells = np.array(features.shape[1::-1])
        parts = cv2.resize(cv2.resize(medians, 2 * _PARTS * cells), _PARTS * cells)
        guide = parts @ (self.metric / _SIGMA_COLOUR)
        return _follow_edges(scores, cv2.resize(guide, cells), guide)


def unknown_as_background(scores: Floats, codes: np.ndarray) -> Floats:
    """Give colours that no class claims to the background, if any. `scores` are overwritten."""
    if codes[0] == 0:
        scores[:, 0] = 1 - scores[:, 1:].sum(1)
    return scores


@fast_kernel
def _colour_keys(row: Rgb, keys: np.ndarray) -> None:
    """Write each colour in a row as one number, with six bits a channel."""
    values = row.reshape(-1)
    for x in range(len(keys)):
        keys[x] = values[3 * x] >> 2 << 12 | values[3 * x + 1] >> 2 << 6 | values[3 * x + 2] >> 2


@fast_kernel
def _colours_in(photo: Rgb) -> tuple[Floats, np.ndarray]:
    """List the colours that occur, so that each is scored once, and give each key's place."""
    places, keys = np.zeros(1 << 18, np.uint32), np.empty(photo.shape[1], np.uint32)
    for y in range(len(photo)):
        _colour_keys(photo[y], keys)
        for key in keys:
            places[key] = 1
    colours, found = np.empty((places.sum(), 3), np.float32), 0
    for colour in range(len(places)):
        if places[colour]:
            for channel in range(3):
                colours[found, channel] = 4 * ((colour >> 6 * (2 - channel)) & 63) + 1.5
            places[colour], found = found, found + 1
    return colours, places


@fast_kernel
def _follow_edges(scores: Floats, colours: Floats, guide: Floats) -> Floats:
    """Joint bilateral upsampling (Kopf et al. 2007), which plain OpenCV lacks."""
    rows, columns, classes = scores.shape
    out = np.zeros((guide.shape[0], guide.shape[1], classes), np.float32)
    for y in range(guide.shape[0]):
        for x in range(guide.shape[1]):
            row, column, total = y // _PARTS, x // _PARTS, np.float32(0)
            for i in range(max(row - _REACH_CELLS, 0), min(row + _REACH_CELLS + 1, rows)):
                down = (y + 0.5) / _PARTS - 0.5 - i
                for j in range(
                    max(column - _REACH_CELLS, 0), min(column + _REACH_CELLS + 1, columns)
                ):
                    right = (x + 0.5) / _PARTS - 0.5 - j
                    distance = (down * down + right * right) / _SIGMA_CELLS**2
                    for channel in range(3):
                        distance += (guide[y, x, channel] - colours[i, j, channel]) ** 2
                    # Nearly a Gaussian, but quicker, and never nil.
                    weight = np.float32(1 / (1 + distance / 8) ** 4)
                    total += weight
                    for k in range(classes):
                        out[y, x, k] += weight * scores[i, j, k]
            for k in range(classes):
                out[y, x, k] /= total
    return out


@fast_kernel
def _decide(
    photo: Rgb,
    places: np.ndarray,
    fine: Floats,
    coarse: Floats,
    codes: np.ndarray,
    by_lead: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the two scores and keep the best, a row at a time: a full-size image a class is too big.

    `fine` is (classes, colours). `coarse` is (rows, columns, classes), and is interpolated.
    """
    height, width = photo.shape[:2]
    classes, confidence = np.zeros((height, width), np.uint8), np.empty((height, width), np.uint8)
    best, second, own = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    keys, above = np.empty(width, np.uint32), 0
    upper, lower = _stretched(coarse[0], width), _stretched(coarse[1], width)
    for y in range(height):
        row, down = _between(y, height, len(coarse))
        while above < row:
            above += 1
            upper, lower = lower, _stretched(coarse[above + 1], width)
        _colour_keys(photo[y], keys)
        for x in range(width):
            keys[x] = places[keys[x]]
        best[:], second[:], chosen = -9, -9, classes[y]
        for k, code in enumerate(codes):
            for x in range(width):
                own[x] = fine[k, keys[x]]
            for x in range(width):
                score = own[x] + upper[k, x] + down * (lower[k, x] - upper[k, x])
                chosen[x] = code if score > best[x] else chosen[x]
                second[x] = max(second[x], min(score, best[x]))
                best[x] = max(best[x], score)
        for x in range(width):
            confidence[y, x] = by_lead[np.uint8(min(best[x] - second[x], 1) * LEAD_STEPS)]
    return classes, confidence


@fast_kernel
def _stretched(row: Floats, width: int) -> Floats:
    """Interpolate (columns, classes) to (classes, width)."""
    out = np.empty((row.shape[1], width), np.float32)
    for x in range(width):
        left, right = _between(x, width, len(row))
        for k in range(len(out)):
            out[k, x] = row[left, k] + right * (row[left + 1, k] - row[left, k])
    return out


@fast_kernel
def _between(pixel: int, pixels: int, cells: int) -> tuple[int, np.float32]:
    """The cell whose centre comes before a pixel, and how far the pixel is towards the next."""
    place = min(max((pixel + 0.5) * cells / pixels - 0.5, 0), cells - 1.001)
    return int(place), np.float32(place - int(place))
