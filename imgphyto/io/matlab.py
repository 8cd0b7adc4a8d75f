"""MATLAB files, as WHOI's IFCB tools save them."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from imgphyto.records.errors import InputError

_DAMAGE = (OSError, ValueError, TypeError, IndexError, zlib.error)


@contextmanager
def open_mat(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield the variables. One that is missing or misshapen means that the file is not `kind`."""
    from scipy.io.matlab import MatReadError, loadmat

    try:
        yield loadmat(path, appendmat=False)
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{path} is in MATLAB's v7.3 format. Save it with -v7.") from error
    except KeyError as error:
        raise InputError(f"{path} is not {kind}: it has no variable {error}.") from error
    except (MatReadError, *_DAMAGE) as error:
        raise InputError(f"{path} is damaged, or is not {kind}: {error}.") from error


def cell_strings(cells: Any) -> list[str]:
    return ["".join(map(str, np.ravel(cell))).strip() for cell in np.ravel(cells)]
