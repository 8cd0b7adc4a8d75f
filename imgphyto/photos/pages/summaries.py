"""The facts and tables that open a result's page, and that a notebook shows of it."""

from collections import Counter
from typing import TYPE_CHECKING

import pandas as pd

from imgphyto.report.page import Block
from imgphyto.report.results import remarks

if TYPE_CHECKING:
    from imgphyto.photos.assessment import PhotoEvaluation
    from imgphyto.photos.correcting import Corrections
    from imgphyto.photos.measuring import Measurements
    from imgphyto.photos.model import PhotoModel

_ADVICE = {
    "reference_lost": "The reference was not found. Mark its patches, as --positions.",
    "reference_wrong": "Too few patches have the series' colours. Mark them, as --positions.",
    "reference_partial": "Some patches are hidden or glared. The others were used.",
    "background_lost": "The series' plain background is missing or has another colour.",
    "size_differs": "The photo has another pixel size, and was taken to show the same field.",
    "scale_unknown": "The photo has other proportions and no reference, so its scale is unknown.",
    "overexposed": "Most of a subject is clipped. Its corrected colour is left out.",
    "cut_off": "A subject touches the frame or the reference. Its size is left out. "
    "For a quadrat, choose --order whole-photo.",
    "mixed_up": "Sizes before and after show subjects swapped or touching. Check the list.",
    "count_differs": "Specimens and listed subjects differ in number. Check the list and the mask.",
    "order_unclear": "The subjects do not lie in the stated order. Choose another --order.",
    "nothing_found": "No pixel has a measured class. If that is wrong, label some.",
    "no_metadata": "Neither the table nor the pattern describes the photo.",
    "skipped": "The photo or its positions cannot be used.",
}


def model_overview(model: "PhotoModel") -> list[Block]:
    reference, counts = model.standard.reference, model.settings["labels"]
    facts = {
        "Recipe": model.settings.get("recipe", model.standard.recipe),
        "Classes": ", ".join(model.classes),
        "Labelled photos": len(model.trained_on),
        "Reference": f"{len(reference.names)} patches" if reference else "none",
        "Areas in": "mm²" if reference and reference.mm_per_unit else "pixels",
        "Model": model.hash,
    }
    rows = [(label, model.scheme.name(label), count) for label, count in counts.items()]
    labels = pd.DataFrame(rows, columns=["label", "class", "marks"])
    return [facts, *remarks([], model.skipped), labels]


def evaluation_overview(scores: "PhotoEvaluation") -> list[Block]:
    facts = {
        "Photos": len(scores.photos),
        "Labelled pixels": int(scores.confusion.sum()),
        "Accuracy": f"{scores.accuracy:.1%}",
        "Macro F1": f"{scores.macro_f1:.3f}",
        "Kappa": f"{scores.kappa:.3f}",
    }
    refitted = (
        "The model was trained on these photos, so each was scored by one trained without it."
    )
    left_out = f"Left out {len(scores.left_out):,} photos that the model was trained on."
    notes = [refitted] * scores.cross_validated + [left_out] * bool(scores.left_out)
    return [facts, *remarks(notes, scores.skipped), scores.per_class.round(3)]


def measurements_overview(done: "Measurements") -> list[Block]:
    facts = _photo_facts(done.photos) | {"Specimens": len(done.specimens)}
    if subjects := done.subjects["subject"].nunique():
        facts["Subjects"] = subjects
    if (dates := done.photos["date"]).notna().any():
        facts |= {"First": dates.min(), "Last": dates.max()}
    return [facts, *remarks(done.notes, done.skipped), *_flag_counts(done.photos)]


def corrections_overview(done: "Corrections") -> list[Block]:
    return [_photo_facts(done.photos), *remarks([], done.skipped), *_flag_counts(done.photos)]


def _photo_facts(table: pd.DataFrame) -> dict[str, object]:
    photos = table.drop_duplicates("photo")
    return {
        "Photos": len(photos),
        "Corrected": int(photos["corrected"].sum()),
        "Flagged": int((photos["flags"] != "").sum()),
    }


def _flag_counts(table: pd.DataFrame) -> list[Block]:
    counts = Counter(" ".join(table.drop_duplicates("photo")["flags"]).split())
    rows = [(flag, count, _ADVICE.get(flag, "")) for flag, count in counts.most_common()]
    return [pd.DataFrame(rows, columns=["flag", "photos", "meaning"])] if rows else []
