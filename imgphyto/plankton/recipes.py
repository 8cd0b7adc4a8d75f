"""The three recipes: what each measures, and how it tunes and fits its classifier.

`paper` is Sosik & Olson's SVM. `fast` is a kernel machine on weighted families of features, which
perceptrons join in a large library. `deep` is `fast` with networks: a frozen one gives more
families, and one that is trained on the library is a further member of the ensemble.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.batch.runner import Progress, run
from imgphyto.features import networks
from imgphyto.features.catalogue import FAMILIES, PAPER_NAMES
from imgphyto.features.networks import Backbone
from imgphyto.features.structure import NAMES as STRUCTURE_NAMES
from imgphyto.learn.ensemble import Member, fit_ensemble
from imgphyto.learn.kernel_ridge import (
    MOST_CENTRES,
    KernelClassifier,
    balanced_sample,
    class_was_seen,
    cross_fit,
    fit_gains,
    solve_exactly,
)
from imgphyto.learn.kernels import PairwiseMachines, squared_distances
from imgphyto.learn.perceptron import Perceptron, fit_perceptron
from imgphyto.learn.projection import Projection, QuantileScaling, project, q_alpha
from imgphyto.learn.svm import fit_machines, with_sigmoids
from imgphyto.learn.validation import Fold, Setting, climb
from imgphyto.plankton.close_ups import Design
from imgphyto.plankton.measurement import Measurer
from imgphyto.plankton.model import PlanktonModel
from imgphyto.records.arrays import Codes, Floats

# In a library that is not large, random mixtures of the weaker components join the leading ones.
_COMPONENTS, _SKETCHED = 256, 192
# As a share of a family's variance. Weaker components are noise, and are not raised further.
_WEAKEST_VARIANCE = 3e-4
# Larger libraries are tuned on a sample, and then trained whole.
_MOST_TUNED, _MOST_FOR_PCA = 4000, 20_000
_WEIGHTS = (0.01, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0)
_RIDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
# So few classes are often told apart without an error in cross-validation, and tuning then follows
# noise. A step must raise the log-likelihood of all held-out labels by this much.
_FEW_CLASSES, _LEAST_GAIN = 3, 3.0

# With fewer images, perceptrons add nothing to the kernel.
PERCEPTRONS_FROM, PERCEPTRONS = 2000, 5
# Beside perceptrons, a kernel that cannot be exact needs no more tuning rows and centres than this.
_MOST_BESIDE_PERCEPTRONS = 3000
# With fewer images, a frozen backbone knows more than a network can learn from them.
SMALL_NETWORK_FROM, FINE_TUNING_FROM = 5000, 2000
SMALL_NETWORK = Design("small", "Training the network", 64, 128, 14, 22)
FINE_TUNED = Design("finetuned", "Fine-tuning the backbone", 128, 64, 8, 14)
# A whole number of patches, whether they have 14 or 16 px.
_TRANSFORMER_PX = 112

# These three say how the organism lay in the flow, not what it is.
_OF_THE_POSE = ("Orientation", "BoundingBox_xwidth", "BoundingBox_ywidth")
_MORPHOLOGY = [
    feature.name
    for family in ("geometry", "shape", "texture", "moments")
    for feature in FAMILIES[family]
    if feature.name not in _OF_THE_POSE
]
_COOCCURRENCE = [feature.name for feature in FAMILIES["co-occurrence"]]
_DIFFRACTION = [feature.name for feature in FAMILIES["diffraction"]]
FAST_COLUMNS = _MORPHOLOGY + _COOCCURRENCE + STRUCTURE_NAMES

# Each fold in flight holds a kernel matrix.
_MOST_THREADS = 5
# Tuning exact SVMs on more images than this takes hours.
_MOST_EXACT = 8000
_GRID = {
    "features": (60, 90, 131, 170, 210),
    "gamma": (0.125, 0.25, 0.5, 1, 2, 4),
    "C": (1, 3, 10, 30, 100),
}
_FIRST_SETTING: Setting = {"features": 131, "gamma": 0.5, "C": 10}

DEFAULT_BACKBONE = "microsoft/resnet-18"


class Family(NamedTuple):
    columns: NDArray[np.intp]
    by_rank: bool
    first_weight: float = 0.5
    evened: bool = False


# An ensemble's perceptrons, and the held-out logits of each member but the kernel.
Others = tuple[list[Perceptron], list[Member]]


class Fitted(NamedTuple):
    projections: list[Projection]
    classifier: PairwiseMachines | KernelClassifier
    held_out: Floats
    setting: Setting
    novelty: Floats | None = None


FAST_FAMILIES = {
    "structure": Family(np.flatnonzero(np.isin(FAST_COLUMNS, STRUCTURE_NAMES)), False),
    "morphology": Family(np.flatnonzero(np.isin(FAST_COLUMNS, _MORPHOLOGY)), True, 0.1),
    "cooccurrence": Family(np.flatnonzero(np.isin(FAST_COLUMNS, _COOCCURRENCE)), True, 0.03),
}


@dataclass(frozen=True)
class Plan:
    """A recipe's parts for one library. `families` are places among `columns`."""

    recipe: str
    measurer: Measurer
    columns: list[str]
    families: dict[str, Family]
    with_perceptrons: bool = False
    designs: tuple[Design, ...] = ()
    backbone: str | None = None
    notes: tuple[str, ...] = ()

    def with_family(
        self,
        name: str,
        columns: list[str],
        first_weight: float,
        *,
        by_rank: bool = True,
        evened: bool = False,
    ) -> "Plan":
        places = len(self.columns) + np.arange(len(columns))
        families = self.families | {name: Family(places, by_rank, first_weight, evened)}
        return replace(self, columns=self.columns + columns, families=families)


def make_plan(
    recipe: str,
    labels: Sequence[str],
    backbone: str | Path | Backbone | PlanktonModel | None = None,
) -> Plan:
    """Choose the parts that suit a library with these `labels`, one for each image."""
    if recipe == "paper":
        return Plan(recipe, Measurer(), PAPER_NAMES, {})
    plan = Plan(
        recipe, Measurer(True), FAST_COLUMNS, FAST_FAMILIES, len(labels) >= PERCEPTRONS_FROM
    )
    if len(set(labels)) <= _FEW_CLASSES:
        plan = plan.with_family("diffraction", _DIFFRACTION, first_weight=0.03)
    return _with_networks(plan, len(labels), backbone) if recipe == "deep" else plan


def _with_networks(
    plan: Plan, images: int, backbone: str | Path | Backbone | PlanktonModel | None
) -> Plan:
    is_large, said = images >= SMALL_NETWORK_FROM, []
    if is_large:
        networks.require_extra()
        plan = replace(plan, designs=(SMALL_NETWORK,))
        said.append(f"A small network was trained, as it is from {SMALL_NETWORK_FROM:,} images.")
    else:
        said.append(f"No small network was trained, as that needs {SMALL_NETWORK_FROM:,} images.")
    if isinstance(backbone, str | Path) and Path(backbone).is_file():
        backbone = PlanktonModel.load(backbone)
    if isinstance(backbone, PlanktonModel):
        hidden = backbone.hidden_layer()
        plan = replace(plan, measurer=Measurer(True, None, (hidden,)), backbone=hidden.name)
        plan = plan.with_family("imported", hidden.names, first_weight=0.25, evened=True)
        said.append(
            f"{hidden.name} describes the images, frozen. If it was trained on some of them, the "
            "cross-validated scores are optimistic."
        )
    elif backbone or not is_large:
        pretrained = Backbone.load(backbone or DEFAULT_BACKBONE)
        plan = replace(plan, backbone=pretrained.source)
        if not is_large:
            plan = _with_frozen(plan, pretrained)
            said.append(f"{pretrained.name} describes the images, frozen.")
        if backbone and images >= FINE_TUNING_FROM:
            side_px = _TRANSFORMER_PX if "hidden_size" in pretrained.config else FINE_TUNED.side_px
            design = replace(FINE_TUNED, side_px=side_px, backbone=pretrained)
            plan = replace(plan, designs=(*plan.designs, design))
            said.append(f"A copy of {pretrained.name} was fine-tuned.")
        elif backbone:
            said.append(f"Fine-tuning it needs {FINE_TUNING_FROM:,} images.")
    return replace(plan, notes=(" ".join([f"The library has {images:,} images.", *said]),))


def _with_frozen(plan: Plan, backbone: Backbone) -> Plan:
    means, pairs = networks.mean_names(backbone), networks.covariance_names(backbone)
    plan = replace(plan, measurer=Measurer(True, backbone.exported()))
    plan = plan.with_family("embedding", means, first_weight=0.1, evened=True)
    return plan.with_family(
        "embedding_covariance", pairs, by_rank=False, first_weight=0.1, evened=True
    )


def fit_families(
    families: Mapping[str, Family],
    values: Floats,
    codes: Codes,
    folds: list[Fold],
    pairs: tuple[Floats, Floats],
    others: Callable[[Floats, Floats, Floats], Others] | None = None,
) -> Fitted:
    """Choose each family's weight in the kernel, and the ridge, by held-out log loss.

    `pairs` are rows of some images, and of their distorted copies. `others` gives the other members
    of an ensemble, from the projected rows, the changes that distortion makes, and their scales.
    """
    sample = values[balanced_sample(codes, _MOST_FOR_PCA)]
    projections = {name: _fit_projection(one, sample, pairs) for name, one in families.items()}
    is_sampled = others and len(codes) > MOST_CENTRES
    tuned, centres = [_MOST_BESIDE_PERCEPTRONS] * 2 if is_sampled else (_MOST_TUNED, MOST_CENTRES)
    first = {name: family.first_weight for name, family in families.items()} | {"ridge": 0.03}
    best = _tune(projections, values, codes, folds, first, tuned)
    weighted = [projection.scaled(best[name] ** 0.5) for name, projection in projections.items()]
    projected = project(weighted, values)
    kernel = cross_fit(projected, codes, folds, best["ridge"], centres)
    classifier: KernelClassifier
    if others:
        changes = project(weighted, pairs[1]) - project(weighted, pairs[0])
        scales = np.concatenate([_unit_scales(part.apply(sample)) for part in weighted])
        classifier, held_out = fit_ensemble(kernel, *others(projected, changes, scales), codes)
    else:
        classifier, held_out = kernel.calibrated(codes)
    return Fitted(weighted, classifier, held_out, best, kernel.novelty.apply(kernel.cues))


def _unit_scales(components: Floats) -> Floats:
    """The factor that gives a family a mean variance of 1, for each of its components."""
    return np.full(components.shape[1], max(components.var(0).mean(), 1e-9) ** -0.5, np.float32)


def fit_perceptrons(
    values: Floats,
    changes: Floats,
    scales: Floats,
    codes: Codes,
    folds: list[Fold],
    seed: int,
    workers: int,
) -> tuple[list[Perceptron], Member]:
    """Train one without each fold. Together they serve better than one that has seen every row."""
    held_out = np.empty((len(codes), codes.max() + 1), np.float32)

    def fit(fold: int) -> Perceptron:
        train, test = folds[fold]
        perceptron = fit_perceptron(values, codes, train, changes, scales, [seed, fold])
        held_out[test] = perceptron(values[test])
        return perceptron

    with ThreadPoolExecutor(workers) as threads:
        progress = Progress("Training perceptrons", len(folds), "perceptrons")
        fitted = threads.map(fit, range(len(folds)))
        perceptrons = list(run(lambda one: one, fitted, workers=1, progress=progress))
    if len(folds) < PERCEPTRONS:
        # Among so few bins, each of those has missed too much.
        perceptrons = [fit_perceptron(values, codes, np.arange(len(codes)), changes, scales, seed)]
    return perceptrons, Member(held_out, class_was_seen(codes, folds))


def _fit_projection(family: Family, sample: Floats, pairs: tuple[Floats, Floats]) -> Projection:
    if not family.evened:
        sketched = _SKETCHED * (len(sample) <= MOST_CENTRES)
        return Projection.fit_damped(
            sample, family.columns, family.by_rank, pairs, _COMPONENTS, sketched
        )
    projection = Projection.fit(
        sample, family.columns, by_rank=family.by_rank, components=_COMPONENTS
    )
    # Half way to whitening: a network's few strongest components would drown the rest.
    variances = projection.apply(sample).var(0)
    gains = (variances + _WEAKEST_VARIANCE) ** -0.25
    gains /= np.sqrt(max(variances @ gains**2, 1e-12))
    return replace(projection, axes=projection.axes * gains)


def _tune(
    projections: dict[str, Projection],
    values: Floats,
    codes: Codes,
    folds: list[Fold],
    first: Setting,
    most_rows: int,
) -> Setting:
    rows = balanced_sample(codes, most_rows)
    codes = codes[rows]
    tested = (np.isin(rows, test) for _, test in folds)
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tested if test.any()]
    known = class_was_seen(codes, folds)
    projected = {name: projection.apply(values[rows]) for name, projection in projections.items()}
    distances = {name: squared_distances(part, part) for name, part in projected.items()}

    def assess(setting: Setting) -> tuple[float, None]:
        total = np.zeros((len(rows), len(rows)), np.float32)
        for name, part in distances.items():
            total += setting[name] * part
        _, scores = solve_exactly(total, codes, folds, setting["ridge"])
        return -fit_gains(scores[known], codes[known])[1], None

    grid = dict.fromkeys(projections, _WEIGHTS) | {"ridge": _RIDGES}
    return climb(assess, grid, first, _LEAST_GAIN / len(codes) * (codes.max() < _FEW_CLASSES))[0]


@dataclass(frozen=True)
class _Ranked:
    """Scaling and feature ranks, learnt from the rows `train` alone."""

    train: NDArray[np.intp]
    scaling: QuantileScaling
    order: NDArray[np.intp]

    @classmethod
    def fit(cls, values: Floats, codes: Codes, train: NDArray[np.intp]) -> "_Ranked":
        scaling = QuantileScaling.fit(values[train])
        weights = q_alpha(scaling.apply(values[train]), codes[train])
        return cls(train, scaling, np.argsort(-weights, kind="stable"))

    def best(self, setting: Setting) -> NDArray[np.intp]:
        return self.order[: int(setting["features"])]

    def train_svm(
        self, values: Floats, codes: Codes, setting: Setting
    ) -> tuple[PairwiseMachines, Floats]:
        """Return the machines, and every row as they see it."""
        scaled = self.scaling.apply(values)[:, self.best(setting)]
        classes = int(codes.max()) + 1
        rows = self.train
        return fit_machines(
            scaled[rows], codes[rows], classes, setting["C"], setting["gamma"]
        ), scaled


def fit_paper(values: Floats, codes: Codes, folds: list[Fold], workers: int) -> Fitted:
    """Climb the grid of feature count, gamma and C to the best cross-validated accuracy."""
    whole = _Ranked.fit(values, codes, np.arange(len(codes)))
    if len(codes) > _MOST_EXACT:
        selected = Family(whole.best(_FIRST_SETTING), by_rank=True)
        return fit_families({"selected": selected}, values, codes, folds, (values[:0], values[:0]))
    with ThreadPoolExecutor(min(workers, _MOST_THREADS)) as threads:
        ranked = list(threads.map(lambda fold: _Ranked.fit(values, codes, fold[0]), folds))

        def cross_validate(setting: Setting) -> tuple[float, Floats]:
            def decide(fold: _Ranked, split: Fold) -> Floats:
                machines, scaled = fold.train_svm(values, codes, setting)
                return machines.decisions(scaled[split[1]])

            decisions = np.concatenate(list(threads.map(decide, ranked, folds)))
            decisions = decisions[np.argsort(np.concatenate([test for _, test in folds]))]
            wins = np.nansum(np.tanh(3 * decisions), axis=2)
            return float(np.mean(wins.argmax(1) == codes)), decisions

        best, decisions = climb(cross_validate, _GRID, _FIRST_SETTING)

    machines = with_sigmoids(whole.train_svm(values, codes, best)[0], decisions, codes)
    selected_columns = Projection(whole.best(best), whole.scaling.select(whole.best(best)))
    return Fitted([selected_columns], machines, machines.couple(decisions), best)
