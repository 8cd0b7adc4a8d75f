"""Learn the colour-and-texture segmenter from labelled places. Class 0 is the background."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from imgphyto.learn.kernel_training import balanced_sample, solve_on_centres
from imgphyto.learn.projection import Projection, project
from imgphyto.records.reference import Floats
from imgphyto.segment.class_scores import ClassScores
from imgphyto.segment.colour_and_texture import LEAD_STEPS, TextureSegmenter, unknown_as_background

_FOLDS = 5
# No class is taken to be more even than this many levels, however few its labels.
_LEAST_SPREAD = 4
# Nor does any texture feature vary by less than this.
_LEAST_VARIATION = 0.01
# The variance among places, in the kernel's units.
_COLOUR_VARIANCE, _TEXTURE_VARIANCE = 0.7, 0.4
_COLOUR_RIDGE, _TEXTURE_RIDGE = 2.0, 0.5
_COLOUR_CENTRES = 200
_CENTRES, _CENTRES_WITH_BACKBONE = 1000, 2500
_COMPONENTS, _BACKBONE_COMPONENTS = 16, 64
_FAMILY_WEIGHTS = {"colour": 0.6}
_COLOUR_SHARES = (0.8, 0.65, 0.5, 0.35, 0.2, 0.1)
# With no label to hold out, texture only breaks ties.
_UNTESTED_COLOUR_SHARE = 0.95
# The log-odds of being right for each unit of lead, until held-out labels say otherwise.
_USUAL_SLOPE = 4.0


@dataclass(frozen=True)
class Places:
    """A row for each place. Its `colours` (rows, draws, 3) start with the one at its centre."""

    colours: Floats
    features: Floats
    classes: np.ndarray
    photos: np.ndarray

    def take(self, rows: np.ndarray) -> "Places":
        return Places(*(column[rows] for column in vars(self).values()))


def fit_texture_segmenter(
    labelled: Places, presumed: Places, scene: Floats, families: np.ndarray, has_backbone: bool
) -> TextureSegmenter:
    """Fit both opinions, and weigh them by the labels of held-out photos.

    `presumed` places are learnt from but never scored. `scene` holds features from anywhere, and
    `families` names the family of each feature.
    """
    pairs = zip(vars(labelled).values(), vars(presumed).values(), strict=True)
    places = Places(*map(np.concatenate, pairs))
    codes, classes = np.unique(places.classes, return_inverse=True)
    targets = np.eye(len(codes), dtype=np.float32)[classes]
    folds = (places.photos if np.ptp(places.photos) else np.arange(len(classes))) % _FOLDS

    metric = colour_metric(places.colours, classes)
    colours = places.colours.reshape(-1, 3) @ metric
    draws = places.colours.shape[1]
    # Each class counts the same here, or one with few labels would get a narrow reach.
    importance = (1 / np.bincount(classes))[classes].repeat(draws)
    variance = np.cov(colours.T, aweights=importance, bias=True).trace()
    scale = float(np.sqrt(_COLOUR_VARIANCE / max(variance, 1)))
    centres = scale * colours[balanced_sample(classes.repeat(draws), _COLOUR_CENTRES)]
    by_colour, colour_scores = fit_scores(
        scale * colours, classes.repeat(draws), folds.repeat(draws), centres, _COLOUR_RIDGE
    )

    projections = _fit_projections(families, places.features, scene)
    textures = project(projections, places.features)
    centres = textures[
        balanced_sample(classes, _CENTRES_WITH_BACKBONE if has_backbone else _CENTRES)
    ]
    by_texture, texture_scores = fit_scores(textures, classes, folds, centres, _TEXTURE_RIDGE)

    # A class that was labelled in one fold alone says nothing about new photos.
    spread_out = np.array([np.ptp(folds[classes == i]) > 0 for i in range(len(codes))])
    scored = np.flatnonzero(spread_out[classes[: len(labelled.classes)]])
    fine = unknown_as_background(colour_scores[::draws][scored], codes)
    coarse = texture_scores[scored]
    share = _colour_share(fine, coarse, targets[scored])
    confidence = _confidence_by_lead(share * fine + (1 - share) * coarse, classes[scored])
    return TextureSegmenter(
        codes.astype(np.uint8),
        metric,
        scale,
        by_colour,
        projections,
        by_texture,
        share,
        confidence,
    )


def fit_scores(
    values: Floats, classes: np.ndarray, folds: np.ndarray, centres: Floats, ridge: float
) -> tuple[ClassScores, Floats]:
    """Fit the classes, and also score each row by a fit without its fold.

    Every label counts the same: random points on a reef say how common each class is, and cover
    would be biased if the classes were balanced.
    """
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    # On a plain tray many centres are alike, and single precision cannot tell them apart.
    exact = (values.astype(float), centres.astype(float))
    weights, held_out = solve_on_centres(*exact, classes, members, ridge, np.ones(len(classes)))
    return ClassScores(centres, weights.astype(np.float32, order="C")), held_out


def colour_metric(colours: Floats, classes: np.ndarray) -> Floats:
    """Measure distance against how much each class varies, so shade counts for less than hue."""
    own = (colours[classes == i].reshape(-1, 3) for i in np.unique(classes))
    spread = np.mean([np.cov(part.T, bias=True) for part in own], axis=0)
    inverse = np.linalg.inv(spread + _LEAST_SPREAD**2 * np.eye(3))
    return np.linalg.cholesky(inverse).astype(np.float32)


def _fit_projections(families: np.ndarray, features: Floats, scene: Floats) -> list[Projection]:
    """Each family's leading components, after every feature is brought to the same spread."""
    # A few labels would give poor axes, so unlabelled places make up the number.
    sample = np.vstack([features[:: len(features) // 4000 + 1], scene], dtype=np.float32)
    spreads = np.maximum(sample.std(0), _LEAST_VARIATION)
    sample /= spreads
    weights = {name: _FAMILY_WEIGHTS.get(name, 1.0) for name in np.unique(families)}
    projections = []
    for name, weight in weights.items():
        columns = np.flatnonzero(families == name)
        kept = min(_BACKBONE_COMPONENTS if name.startswith("depth") else _COMPONENTS, len(columns))
        fitted = Projection.fit(sample, columns, by_rank=False, components=kept)
        own = spreads[columns]
        fitted = replace(fitted, mean=own * fitted.mean, axes=(1 / own[:, None]) * fitted.axes)
        projections.append(
            fitted.scaled((_TEXTURE_VARIANCE * weight / sum(weights.values())) ** 0.5)
        )
    return projections


def _colour_share(fine: Floats, coarse: Floats, targets: Floats) -> float:
    """Colour draws the better edges, so it gets the largest share that is as good as the best.

    As good means a squared error within one standard error.
    """
    if not len(targets):
        return _UNTESTED_COLOUR_SHARE
    shares = np.array(_COLOUR_SHARES)[:, None, None]
    errors = ((shares * fine + (1 - shares) * coarse - targets) ** 2).sum(2)
    excess = errors - errors[errors.mean(1).argmin()]
    return _COLOUR_SHARES[np.argmax(excess.mean(1) <= excess.std(1) / len(targets) ** 0.5)]


def _confidence_by_lead(scores: Floats, classes: np.ndarray) -> np.ndarray:
    """Fit the chance of being right to the best score's lead, as a table of values up to 255."""
    ranked = np.sort(np.pad(scores, ((0, 0), (0, 1)), constant_values=-1), axis=1)
    leads = (ranked[:, -1] - ranked[:, -2]).clip(0, 1)
    signs = np.where(scores.argmax(1) == classes, 1, -1)

    def loss(line: Floats) -> float:
        prior = line[0] ** 2 + (line[1] - _USUAL_SLOPE) ** 2 / 8
        return float(prior - special.log_expit(signs * (line[0] + line[1] * leads)).sum())

    # At a tie, the class that was chosen is right half of the time at most.
    offset, slope = optimize.minimize(loss, (0, _USUAL_SLOPE), bounds=((None, 0), (0, None))).x
    chances = special.expit(offset + slope * np.linspace(0, 1, LEAD_STEPS + 1))
    return np.rint(255 * chances).astype(np.uint8)
