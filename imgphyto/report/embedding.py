"""Pictures, figures and values, as the text that stands for them inside a page."""

import base64
import io
from datetime import datetime
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

if TYPE_CHECKING:
    from imgphyto.report.style import PaperFigure


def picture_uri(
    image: np.ndarray, *, longest_side: int | None = None, quality: int | None = 85
) -> str:
    """Embed 8-bit grey, RGB or RGBA pixels, shrunk if need be. `quality=None` is lossless."""
    picture = Image.fromarray(image)
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    encoded = io.BytesIO()
    if quality is None:
        picture.save(encoded, "PNG")
        return _data_uri("image/png", encoded.getvalue())
    picture.save(encoded, "JPEG", quality=quality, optimize=True)
    return _data_uri("image/jpeg", encoded.getvalue())


def figure_uri(figure: "PaperFigure") -> str:
    return _data_uri("image/svg+xml", figure.svg().encode())


def cell_text(value: Any) -> str:
    """Write a value for a reader: counts with separators, other numbers to four digits."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        whole = isinstance(value, Integral) or abs(float(value)) >= 1000
        return f"{value:,.0f}" if whole else f"{value:.4g}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    return str(value)


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
