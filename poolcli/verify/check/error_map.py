"""`check --preview`: a map of the errors."""

import numpy as np
from PIL import Image

from ...formats.header import Array
from ...jobs.files.outputs import Output
from ...jobs.previews.sheet import save_sheet
from .mismatch import Mismatch, map_axes
from .verdict import Verdict

_SIDE = 400
_RIGHT = (225, 228, 232)
_LEAST = (255, 200, 60)
_WORST = (190, 0, 30)


def _painted(errors: Array, largest: float) -> Image.Image:
    errors = np.atleast_2d(errors)
    shares = np.sqrt(np.minimum(errors / largest, 1))[..., None]
    colours = np.where(errors[..., None] > 0, (1 - shares) * _LEAST + shares * _WORST, _RIGHT)
    height, width = (size * max(_SIDE // size, 1) if size > 1 else 24 for size in errors.shape)
    return Image.fromarray(colours.astype(np.uint8)).resize((width, height), Image.Resampling.NEAREST)


def save_error_map(output: Output, verdict: Verdict, mismatch: Mismatch) -> None:
    maps = {axes: mismatch.maps.get(axes, np.zeros([1] * len(axes))) for axes in map_axes(mismatch.layout)}
    largest = max(float(errors[np.isfinite(errors)].max(initial=0)) for errors in maps.values()) or 1
    pictures = {}
    for axes, errors in maps.items():
        title = " down, ".join(f"{mismatch.layout[axis]} ({mismatch.shape[axis]})" for axis in axes) + " across"
        pictures[title] = _painted(errors, largest)
    legend = f"; gray is right, and red is an error of {largest:.3g}" if mismatch.differing else ""
    save_sheet(output, pictures, "; ".join([verdict.headline + legend, *verdict.causes]))
