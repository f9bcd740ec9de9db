"""Messages for Python callers. All others are written with flags."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from ..base.errors import PoolError, PoolWarning, suggestion
from ..base.flags import Flag, flag_of, flags_of
from ..planning.fields import flag
from .synonyms import our_way

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FLAG_AND_WORD = re.compile(r"(?<![^\s(])(--[a-z][a-z-]*[a-z]|-[a-z])(?![\w/-]|\.\w)( [^\s;)]*[^\s;),.:])?")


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
    if word in (*own.values, "none", "-") or re.fullmatch(r"[A-Z]+|\d.*|.*[./,].*", word):
        return f'{keyword}="{word}"'
    return f"{keyword}={as_keywords(rest)}"


def as_keywords(text: str) -> str:
    """`--layout NCHW` becomes `layout="NCHW"`, and `--layout` alone `layout=`."""
    return _FLAG_AND_WORD.sub(_as_keyword, text)


def name_keywords(error: PoolError) -> None:
    """Its `lines` keep the flags, for the command line."""
    error.args = tuple(map(as_keywords, error.lines))


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function's errors name keywords."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except PoolError as error:
            name_keywords(error)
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
        way_out = our_way(name, (*known, "kernel")) or suggestion(name, known)
        raise TypeError(f"unexpected keyword {name!r}; {as_keywords(way_out)}")
