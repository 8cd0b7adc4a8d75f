import numpy as np
import pytest
from scipy.special import logit

from imgphyto.learn.ensemble import _caution
from imgphyto.learn.kernel_ridge import fit_gains


@pytest.mark.parametrize(("right", "factor"), [(85, logit(0.85) / logit(0.9)), (95, 1)])
def test_log_odds_are_lowered_to_the_accuracy_and_never_raised(right, factor):
    codes = (np.arange(100) >= right).astype(int)
    assert _caution(np.tile([0.9, 0.1], (100, 1)), codes) == pytest.approx(factor, abs=0.01)


def test_a_member_never_counts_against_its_vote_and_the_prior_may():
    rng = np.random.default_rng(0)
    codes = (rng.random(4000) < 0.2).astype(int)
    mistaken = rng.normal(size=(4000, 2)) - np.eye(2)[codes]
    rarity = np.broadcast_to(-np.log([0.8, 0.2]), mistaken.shape)
    *_, of_member, of_rarity = fit_gains(np.zeros((4000, 2)), codes, [mistaken, rarity])[0]
    assert (of_member, of_rarity) == (0, pytest.approx(-1, abs=0.05))
