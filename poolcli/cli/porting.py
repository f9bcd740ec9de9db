"""The `explain` and `translate` commands."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..geometry import notation
from ..geometry.errors import PoolError, UsageError, counted, listed
from ..geometry.settings import OPS, Settings, named, parse_fields
from . import terminal
from .common import Flags, given, read_options, threads
from .summary import padding_words

if TYPE_CHECKING:
    from ..formats.model import Array, Header, ReadOptions

_MEMORY_PER_VALUE = 48  # Results are compared as float64.


def _load(name: str, options: "ReadOptions", per_value: int) -> tuple["Array", "Header"]:
    import numpy as np

    from ..formats.model import require_memory
    from ..formats.sources import open_source
    from ..geometry.tiles import whole

    try:
        source = open_source(Path(name), options)
        header = source.header
        require_memory("explain", header.nbytes + math.prod(header.shape) * per_value, options.budget, "give it a crop")
        return np.ascontiguousarray(source.read(whole(header.shape)), header.dtype) if header.shape else np.zeros(
            ()
        ), header
    except PoolError as error:
        raise error.about(name) from None


def _tolerance(flags: Flags, name: str) -> float | None:
    value = None if flags[name] is None else notation.number(f"--{name}", flags[name])
    if value is not None and not 0 <= value < math.inf:
        raise UsageError(f"--{name} must be a finite number of 0 or more, not {value}")
    return value


def explain(name: str, flags: Flags) -> int:
    from ..porting.explain import explain

    op = flags["expected_op"] and named("--op", flags["expected_op"], OPS)
    expected = parse_fields(given(flags) | ({"size": 1} if flags["whole"] else {}))
    rtol, atol, options = _tolerance(flags, "rtol"), _tolerance(flags, "atol"), read_options(flags, op)
    (x, header), (y, _) = _load(flags["before"], options, 2), _load(flags["after"], options, _MEMORY_PER_VALUE)
    answer = explain(x, y, expected, op, header.traits, rtol, atol, threads(flags))
    reading = [word for key in ("key", "palette") if flags[key] for word in (f"--{key}", flags[key])]
    for match in answer["matches"]:
        match["argv"] += reading
    if flags["json"]:
        terminal.print_json(answer)
    else:
        _show_explanation(answer)
    return 0 if answer["matches"] else 1


def _show_explanation(answer: dict[str, Any]) -> None:
    rows = []
    if answer["matches"]:
        best, *others = answer["matches"]
        terminal.paragraph(" ".join(best["argv"]), lead=("match: ", "bold green"), style="bold")
        rows.append(
            (
                "frameworks",
                f"{listed(best['frameworks'], 'and')} can compute it" if best["frameworks"] else "none in one call",
            )
        )
        rows.append(("padding", padding_words(best)))
        rows.append(
            ("error", f"at most {best['max_error']:.2g}" if best["max_error"] else "none, the values are equal")
        )
        if answer["differences"] is not None:
            found = "; ".join(answer["differences"])
            rows.append(("not as expected", found) if found else ("as expected", "your settings give this output too"))
        if others:
            rows.append(
                (
                    "ambiguous",
                    f"this input cannot tell it from {counted(len(others), 'other setting')}; a larger, random one can",
                )
            )
            rows += [("or", " ".join(other["argv"])) for other in others]
    else:
        terminal.line(("no match", "bold red"), f" within rtol {answer['rtol']:.2g} and atol {answer['atol']:.2g}")
        if nearest := answer["nearest"]:
            where = ", all at the border" * nearest["only_border"]
            size = "an infinite or NaN difference" if nearest["max_error"] is None else f"{nearest['max_error']:.3g}"
            rows.append(("nearest", " ".join(nearest["argv"])))
            rows.append(("differs", f"in {nearest['differing']:,} of {nearest['values']:,} values{where}"))
            rows.append(("largest", f"{size}, at {tuple(nearest['at'])}"))
    rows += [("searched", "; ".join(answer["searched"]))] * bool(answer["searched"])
    terminal.fields([*rows, *(("note", note) for note in answer["notes"])])


def translate(name: str, flags: Flags) -> int:
    from ..porting.targets import TARGETS
    from ..porting.translate import translate

    if not flags["target"]:
        raise UsageError("translate needs --to", f"choose {listed(TARGETS)}")
    target = named("--to", "tensorflow" if flags["target"].lower() == "keras" else flags["target"], tuple(TARGETS))
    settings = Settings.parse(flags["operation"], whole=flags["whole"], like=flags["source"], **given(flags))
    answer = translate(settings, target, notation.dimensions(flags["shape"]) if flags["shape"] else None)
    if flags["json"]:
        terminal.print_json(answer)
    elif answer["code"]:
        print(answer["code"])
        for note in answer["notes"]:
            terminal.paragraph(note, "# ", ("# ", "dim"), style="dim")
    else:
        terminal.line(("no equivalent: ", "bold red"), answer["notes"][0])
    return 0 if answer["code"] else 1
