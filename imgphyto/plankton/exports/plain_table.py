"""Any tool's results as one table with the columns of `classify`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from imgphyto.io.existing_outputs import check_table_output
from imgphyto.io.table_writer import table_writer
from imgphyto.plankton.classification import SCORE_PREFIX
from imgphyto.plankton.counting.results import Results
from imgphyto.plankton.counting.scored import Scored
from imgphyto.records.errors import InputError, Skipped


def write_plain_table(results: Results, output: Path) -> int:
    check_table_output(output)
    if results.holds(output):
        raise InputError(f"{output} is also an input. Choose another name for the output.")
    images, titles = 0, None
    with table_writer(output) as append:
        for piece in results:
            rows = image_rows(piece)
            classes, scores = piece.all_scores()
            rows |= {SCORE_PREFIX + name: pa.array(scores[:, j]) for j, name in enumerate(classes)}
            titles = titles or list(rows)
            if set(rows) == set(titles):
                append(pa.table({title: rows[title] for title in titles}))
                images += len(piece)
            else:
                reason = f"{piece.sample} has scores for other classes than the samples before it."
                results.skipped.append(Skipped(piece.sample, reason))
                results.provenance.short.add(piece.sample)
    return images


def image_rows(piece: Scored) -> dict[str, pa.Array]:
    names = pa.array(piece.names)
    sizes = np.full((len(piece), 2), np.nan) if piece.sizes is None else piece.sizes
    novelty = np.full(len(piece), np.nan) if piece.novelty is None else piece.novelty
    return {
        "id": pa.array(piece.ids, pa.string()),
        "sample": pa.repeat(piece.sample, len(piece)),
        "class": names.take(piece.assigned),
        "probability": pa.array(piece.top, from_pandas=True),
        "best_class": names.take(piece.best),
        "novelty": pa.array(novelty, pa.float64(), from_pandas=True),
        "EquivDiameter": pa.array(sizes[:, 0], from_pandas=True),
        "summedBiovolume": pa.array(sizes[:, 1], from_pandas=True),
    }
