"""The `deep` classifier: that of `fast`, with a backbone's embedding as two more families.

The network is not fine-tuned. It has seen no label, so cross-validating the kernel machine alone
gives true held-out scores, on which probabilities, thresholds and count correction rest.
"""

import numpy as np

from imgphyto.features import embedding
from imgphyto.features.backbone import Backbone
from imgphyto.plankton.fast_recipe import FAST_COLUMNS, FAST_FAMILIES, Family

DEFAULT_BACKBONE = "microsoft/resnet-18"


def deep_columns(backbone: Backbone) -> list[str]:
    return FAST_COLUMNS + embedding.names(backbone)


def deep_families(backbone: Backbone) -> dict[str, Family]:
    columns = deep_columns(backbone)
    means, covariance = (
        np.flatnonzero(np.isin(columns, names))
        for names in (embedding.mean_names(backbone), embedding.covariance_names(backbone))
    )
    return FAST_FAMILIES | {
        "embedding": Family(means, True, 0.1, evened=True),
        "embedding_covariance": Family(covariance, False, 0.1, evened=True),
    }
