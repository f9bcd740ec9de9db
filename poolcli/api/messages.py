"""Messages for Python callers, and for those who bring a framework's words. All others are written with flags."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from ..base.errors import PoolError, PoolWarning, suggestion
from ..base.flags import Flag, flag_of, flags_of
from ..planning.fields import flag

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FLAG_AND_WORD = re.compile(r"(?<![^\s(])(--[a-z][a-z-]*[a-z]|-[a-z])(?![\w/-]|\.\w)( [^\s;)]*[^\s;),.:])?")
# How we say what frameworks say by these keywords.
_OUR_WAY = {
    "count_include_pad count_boundary exclude_pad": (
        "--pad-mode zero counts the padding in a mean, and --pad-mode ignore leaves it out"
    ),
    "ceil_mode rounding_type boundary": "--ceil keeps a partial last window",
    "kernel_size kernel_shape pool_size ksize window_shape filter_size block_size": "--kernel gives the window",
    "strides": "--stride gives the step between windows",
    "dilations dilation_rate": "--dilation gives the step between taps",
    "pad pads auto_pad": "--padding takes numbers, or a word as in --padding same",
    "output_size pooled_shape": "--size gives the size of the result",
    "divisor_override": "--divisor replaces the count of a mean",
    "norm_type": "--norm gives the p of lp",
    "return_indices": "--indices gives the place of each max or min",
    "data_format channels_first channels_last": "--layout names the axes, as in --layout NHWC",
    "fused_activation_function": "--activation clamps the results, as in --activation relu6",
    "coordinate_transformation_mode": "--aligned is half_pixel, and --no-aligned is output_half_pixel",
    "skipna": "--nan ignore leaves NaN out",
}


def our_way(keyword: str) -> str | None:
    """What to give in place of a framework's keyword."""
    return next((way for names, way in _OUR_WAY.items() if keyword in names.split()), None)


@cache
def _keywords() -> dict[str, tuple[str, Flag]]:
    """Each keyword, by the names of its flag."""
    from .file_keywords import CheckFiles, PoolFiles, PyramidFiles, RoiFiles, TrialFiles, ZonalFiles
    from .keywords import Kernel

    flags = {"kernel": flag_of(Kernel), **dict.fromkeys(("op", "to", "shape", "stats"), Flag("NAME", ""))}
    for group in (TrialFiles, ZonalFiles, CheckFiles, PyramidFiles, RoiFiles, PoolFiles):
        flags |= flags_of(group)
    return {name: (keyword, own) for keyword, own in flags.items() for name in (flag(keyword), own.alias) if name}


def _as_keyword(match: re.Match[str]) -> str:
    name, rest = match[1], match[2] or ""
    if not (found := _keywords().get(name.replace("--no-", "--"))):
        return name + as_keywords(rest)
    (keyword, own), word = found, rest.strip()
    if own.metavar is None:
        return f"{keyword}={not name.startswith('--no-')}{as_keywords(rest)}"
    if re.fullmatch(r"-?[\d.]+", word):
        return f"{keyword}={word}"
    if word in (*own.values, "none", "-") or re.fullmatch(r"[A-Z]+|\d.*|.*[./].*", word):
        return f'{keyword}="{word}"'
    return f"{keyword}={as_keywords(rest)}"


def as_keywords(text: str) -> str:
    """`--layout NCHW` becomes `layout="NCHW"`, and `--layout` alone `layout=`."""
    return _FLAG_AND_WORD.sub(_as_keyword, text)


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function's errors name keywords. Their `lines` keep the flags, for the command line."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except PoolError as error:
            error.args = tuple(map(as_keywords, error.lines))
            raise

    return call


def warn(messages: Iterable[str], subject: str = "") -> None:
    """The warnings point to the line that called the public function."""
    frame, depth = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("poolcli.", "contextlib")):
        frame, depth = frame.f_back, depth + 1
    for message in map(as_keywords, messages):
        warnings.warn(f"{subject}: {message}" if subject else message, PoolWarning, stacklevel=depth)


def require_known(keywords: Mapping[str, object], group: type) -> None:
    known = tuple(group.__annotations__)
    if unknown := keywords.keys() - known:
        name = min(unknown)
        raise TypeError(f"unexpected keyword {name!r}; {as_keywords(our_way(name) or suggestion(name, known))}")
