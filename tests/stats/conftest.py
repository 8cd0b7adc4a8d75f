import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def algae():
    """Synthetic red algae: 12 subjects on 4 days, whose hue runs across 0 as they fade."""
    random = np.random.default_rng(0)
    subject, day = np.indices((12, 4)).reshape(2, -1)
    fading = (subject % 3) * day + random.normal(0, 0.5, 48)
    return pd.DataFrame(
        {
            "sample": [f"{number:03}" for number in range(48)],
            "alga": subject,
            "day": day,
            "dose": np.array(["none", "low", "high"])[subject % 3],
            "hue_deg": (350 + 5 * fading) % 360,
            "saturation": 0.6 - 0.03 * fading + random.normal(0, 0.02, 48),
            "fvfm": 0.65 - 0.05 * fading + random.normal(0, 0.005, 48),
        }
    )
