"""The predictors of a PLS model, with their square and interaction terms."""

import re
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from imgphyto.io.tables import find_column
from imgphyto.records.errors import InputError
from imgphyto.stats.angles import Floats
from imgphyto.stats.selection import Names, split_names
from imgphyto.stats.variables import Variable

MAX_PRODUCTS = 20_000


@dataclass(frozen=True)
class Design:
    """Coded predictors, then products of pairs of them. It is stored in PLS models."""

    variables: list[Variable]
    centres: Floats
    """Taken off before multiplying, so that a square is not just its own predictor again."""
    products: list[tuple[int, int]]

    @property
    def labels(self) -> list[str]:
        plain = [label for variable in self.variables for label in variable.labels]
        terms = [f"{plain[a]}^2" if a == b else f"{plain[a]}*{plain[b]}" for a, b in self.products]
        return plain + terms

    def expand(self, coded: Floats) -> Floats:
        if not self.products:
            return coded
        first, second = np.transpose(self.products)
        centred = coded - self.centres
        return np.hstack([coded, centred[:, first] * centred[:, second]])


def make_design(
    variables: list[Variable], coded: Floats, *, squares: bool, interactions: bool, terms: Names
) -> Design:
    """Add every square, every interaction, or the `terms` such as `dose^2` and `dose*day`."""
    numbers = iter(range(coded.shape[1]))
    places = {variable.name: [next(numbers) for _ in variable.labels] for variable in variables}
    pairs = [_named_pair(term, list(places)) for term in split_names(terms)]
    if squares:
        pairs += [(variable.name,) * 2 for variable in variables if len(variable.labels) == 1]
    if interactions:
        widths = np.array([len(place) for place in places.values()])
        if (count := (widths.sum() ** 2 - (widths**2).sum()) // 2) > MAX_PRODUCTS:
            raise InputError(
                f"These predictors have {count:,} interactions, over the limit of "
                f"{MAX_PRODUCTS:,}. Name the ones you want with --terms."
            )
        pairs += combinations(places, 2)
    products = [(min(p), max(p)) for a, b in pairs for p in product(places[a], places[b])]
    return Design(variables, coded.mean(axis=0), list(dict.fromkeys(products)))


def _named_pair(term: str, names: list[str]) -> tuple[str, str]:
    squared = re.fullmatch(r"(.+?)(?:\^2|\*\*2|²)", term)
    parts = [squared[1]] * 2 if squared else re.split(r"[*:]", term)
    if len(parts) != 2:
        raise InputError(f"{term!r} is not a term. Write a square as a^2, an interaction as a*b.")
    predictors = pd.DataFrame(columns=names)
    first, second = (find_column(predictors, part, source="--x") for part in parts)
    return first, second
