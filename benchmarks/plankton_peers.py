"""The classifiers that labs use today. Each `train_*` returns a function from pixels to classes."""

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from imgphyto.features.catalogue import V4_NAMES, measure_particles
from imgphyto.features.networks import Backbone, device, one_torch_thread
from imgphyto.segment.particles import find_particle

SIDE_PX, EPOCHS, BATCH = 96, 20, 64


def whoi_features(images):
    """WHOI's 30 columns by our code, which `plankton_speed` shows to agree with theirs."""
    return np.nan_to_num(
        [measure_particles([find_particle(image)])[0, : len(V4_NAMES)] for image in images]
    )


def train_forest(features, labels):
    return RandomForestClassifier(300, random_state=0).fit(features, labels).predict


def train_resnet(images, labels, epochs=EPOCHS):
    """Fine-tune all of ResNet-18 in single precision, with random flips and quarter turns."""
    import torch

    backbone, rng = Backbone.load("microsoft/resnet-18"), np.random.default_rng(0)
    classes, codes = np.unique(labels, return_inverse=True)
    torch.manual_seed(0)
    network, head = backbone.build().train(), torch.nn.Linear(512, len(classes))
    network, head = network.to(device()), head.to(device())

    def logits(squares):
        return head(backbone.forward(network, squares)[-1].mean((2, 3)))

    def predict(images):
        squares = _squares(images)
        with one_torch_thread(), torch.inference_mode():
            batches = np.array_split(squares, -(-len(squares) // BATCH))
            return classes[torch.cat([logits(batch) for batch in batches]).argmax(1).cpu().numpy()]

    squares, steps = _squares(images), -(-len(images) // BATCH)
    optimiser = torch.optim.AdamW([*network.parameters(), *head.parameters()], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=epochs * steps)
    with one_torch_thread():
        for _ in range(epochs):
            for rows in np.array_split(rng.permutation(len(images)), steps):
                turned = [np.rot90(square, rng.integers(4)) for square in squares[rows]]
                batch = np.array([square.T if rng.integers(2) else square for square in turned])
                wanted = torch.tensor(codes[rows], device=device())
                loss = torch.nn.functional.cross_entropy(logits(batch), wanted, label_smoothing=0.1)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
    network.eval()
    return predict


def _squares(images):
    squares = []
    for image in images:
        spare = max(image.shape) - np.array(image.shape)
        margins = np.column_stack([spare // 2, spare - spare // 2])
        padded = np.pad(image, margins, constant_values=np.median(image[[0, -1]]))
        squares.append(cv2.resize(padded, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA))
    return np.array(squares)
