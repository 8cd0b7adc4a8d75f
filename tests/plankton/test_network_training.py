import json
from dataclasses import replace

import numpy as np
import pytest

from imgphyto import plankton
from imgphyto.features import networks
from imgphyto.features.views import BACKGROUND, close_up
from imgphyto.learn.validation import grouped_folds
from imgphyto.plankton import recipes
from imgphyto.records.errors import InputError
from imgphyto.synthetic.plankton import CLASSES, draw_plankton

torch = pytest.importorskip("torch")

from imgphyto.plankton import network_training  # noqa: E402
from imgphyto.plankton.architectures import SmallNetwork  # noqa: E402
from tests.features.test_networks import publish  # noqa: E402

BRIEF = replace(recipes.SMALL_NETWORK, side_px=16, batch=64, epochs_on_a_half=2, epochs_on_all=2)
CODES = np.arange(40) % len(CLASSES)
HALVES = grouped_folds(CODES, folds=2)


@pytest.fixture(scope="module", autouse=True)
def epochs_as_designed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network_training, "_MORE_EPOCHS_BELOW", 0)
        yield


@pytest.fixture(scope="module")
def images():
    rng = np.random.default_rng(0)
    return np.array([close_up(draw_plankton(CLASSES[code], rng), 16) for code in CODES])


def train(images, codes=CODES, workers=1, checkpoints=None):
    network, held_out = network_training.train_network(
        BRIEF, images, codes, HALVES, 0, workers, checkpoints
    )
    return network.network.graph, held_out.tolist()


@pytest.fixture(scope="module")
def undisturbed(images):
    return train(images)


@pytest.fixture
def steps(monkeypatch):
    """Count the steps, and raise `steps.error` in place of the step `steps.fatal`."""
    learn = network_training._Training._learn

    def counted(training, *arguments):
        counted.taken += 1
        if counted.taken == counted.fatal:
            raise counted.error
        learn(training, *arguments)

    counted.taken, counted.fatal, counted.error = 0, None, KeyboardInterrupt
    monkeypatch.setattr(network_training._Training, "_learn", counted)
    monkeypatch.setattr(network_training, "_BETWEEN_CHECKPOINTS_S", -1)
    return counted


def test_the_small_network_answers_alike_to_all_flips_of_an_image(images):
    torch.manual_seed(0)
    network, image = SmallNetwork(3).eval(), torch.tensor(images[:5]).repeat(1, 4, 4)
    plain, *flipped = (network(image.flip(axes)).detach() for axes in ([], [1], [2], [1, 2]))
    assert max((plain - other).abs().max() for other in flipped) < 1e-3 * plain.std(0).min()


def test_an_images_held_out_scores_do_not_depend_on_its_label(images, undisturbed):
    (other, own), codes = HALVES[0], CODES.copy()
    codes[own] = np.roll(codes[own], 1)
    before, after = np.array(undisturbed[1]), np.array(train(images, codes)[1])
    assert np.array_equal(before[own], after[own])
    assert not np.allclose(before[other], after[other])


def test_a_quarter_of_the_images_gets_twice_the_epochs(images, steps, monkeypatch):
    monkeypatch.setattr(network_training, "_MORE_EPOCHS_BELOW", 4 * len(images))
    train(images)
    assert steps.taken == 2 * 6


def test_the_network_does_not_depend_on_the_workers(images, undisturbed):
    assert train(images, workers=2) == undisturbed


@pytest.mark.parametrize("fatal", [2, 3, 5, 6])
def test_a_killed_run_goes_on_to_the_same_network(images, undisturbed, steps, tmp_path, fatal):
    steps.fatal = fatal
    with pytest.raises(KeyboardInterrupt):
        train(images, checkpoints=tmp_path)
    assert train(images, checkpoints=tmp_path) == undisturbed
    assert steps.taken == 6 + 1


def test_a_checkpoint_of_other_labels_or_a_cut_one_is_not_used(
    images, undisturbed, steps, tmp_path
):
    train(images, CODES[::-1].copy(), checkpoints=tmp_path)
    assert train(images, checkpoints=tmp_path) == undisturbed
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:5000])
    assert train(images, checkpoints=tmp_path) == undisturbed
    assert steps.taken == 3 * 6


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB."),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_is_named(images, steps, error):
    steps.fatal, steps.error = 1, error
    with pytest.raises(InputError, match="GPU ran out of memory"):
        train(images)


def test_another_failure_is_not_taken_for_a_full_gpu(images, steps):
    steps.fatal, steps.error = 1, RuntimeError("The shapes differ.")
    with pytest.raises(RuntimeError, match="shapes"):
        train(images)


def test_varied_close_ups_keep_their_background_and_the_order_of_their_shades():
    image = np.full((64, 64), BACKGROUND, np.uint8)
    image[20:44, 20:32], image[20:44, 32:44] = 40, 250
    varied = network_training.vary(np.array([image] * 200), np.random.default_rng(0))
    assert np.all(np.median(varied, (1, 2)) == BACKGROUND)
    darkest, brightest = varied.min((1, 2)), varied.max((1, 2))
    assert np.all(darkest < BACKGROUND) and np.all(brightest > BACKGROUND)
    assert [np.median(darkest), np.median(brightest)] == pytest.approx([40, 250], abs=10)


def test_a_large_library_trains_a_network_that_classifies_without_the_extra(
    library, cli, tmp_path, monkeypatch, steps
):
    design = replace(BRIEF, side_px=32, batch=32, epochs_on_a_half=2, epochs_on_all=50)
    monkeypatch.setattr(recipes, "SMALL_NETWORK", design)
    monkeypatch.setattr(recipes, "SMALL_NETWORK_FROM", 100)
    monkeypatch.setattr(network_training, "_BETWEEN_CHECKPOINTS_S", 60)
    monkeypatch.setattr("imgphyto.learn.perceptron._EPOCHS", 2)
    monkeypatch.delattr(networks, "read_network")
    steps.fatal = 6
    with pytest.raises(KeyboardInterrupt):
        plankton.train(library / "train", tmp_path / "m", recipe="deep", workers=1)
    options = ("--recipe", "deep", "--workers", 1, "--report", tmp_path / "m.html")
    done = cli("plankton", "train", library / "train", "-o", tmp_path / "m", *options)
    assert "A small network was trained" in done.err
    assert steps.taken == 6 + 4 + 200
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.html"]

    monkeypatch.setattr(networks, "find_spec", lambda name: None)
    done = cli("plankton", "evaluate", library / "test", "--model", tmp_path / "m", "--json")
    assert json.loads(done.out)["accuracy"] > 0.8
    (network,) = plankton.PlanktonModel.load(tmp_path / "m").measurer.networks
    rng = np.random.default_rng(9)
    logits = network([network.view(draw_plankton(CLASSES[code], rng)) for code in CODES])
    assert np.mean(np.sort(CLASSES)[logits.argmax(1)] == np.array(CLASSES)[CODES]) > 0.8


@pytest.mark.parametrize("architecture", ["resnet", "vit"])
def test_a_named_backbone_is_fine_tuned_beside_its_frozen_self(
    architecture, five_images, tmp_path, monkeypatch
):
    publish(tmp_path, architecture)
    monkeypatch.setattr(recipes, "FINE_TUNING_FROM", 10)
    monkeypatch.setattr(recipes, "FINE_TUNED", replace(BRIEF, name="tuned", side_px=32))
    monkeypatch.setattr("imgphyto.learn.perceptron._EPOCHS", 2)
    images = five_images + [image.T for image in five_images]
    model = plankton.train(images, labels=CLASSES * 2, recipe="deep", backbone=tmp_path, workers=1)
    assert "frozen" in model.notes[0] and "was fine-tuned" in model.notes[0]
    assert tuple(plankton.classify(five_images, model)["best_class"]) == CLASSES
    (network,) = model.measurer.networks
    view = network.view(five_images[0])
    logits = network([view, view[::-1], view[:, ::-1]])
    assert logits.shape == (3, 5) and np.ptp(logits, axis=0).max() < 1e-4


@pytest.mark.parametrize(
    ("count", "is_named", "is_frozen", "trained"),
    [
        (1999, True, True, []),
        (4999, False, True, []),
        (4999, True, True, ["finetuned"]),
        (5000, False, False, ["small"]),
        (5000, True, False, ["small", "finetuned"]),
    ],
)
def test_the_size_of_the_library_decides(
    count, is_named, is_frozen, trained, tmp_path, monkeypatch
):
    publish(tmp_path)
    monkeypatch.setattr(recipes, "DEFAULT_BACKBONE", tmp_path)
    plan = recipes.make_plan("deep", ["a"] * count, tmp_path if is_named else None)
    assert bool(plan.measurer.backbone) == is_frozen
    assert [design.name for design in plan.designs] == trained
    assert f"{count:,} images" in plan.notes[0]
