"""Facts in words: the shape report."""

from ..base.errors import counted, some_of
from ..base.notation import Shape, show_padding, show_shape
from .facts import Facts, PyramidFacts, RoiFacts, WindowFacts, ZonalFacts
from .operations import AVG, MODE, SUM

Row = tuple[str, str]

PALETTE_WORDS = {
    "expand": "its colours are pooled; --palette index pools its indices",
    "index": "its indices are pooled; --palette expand pools its colours",
    "display": "it only displays the values, which are pooled as they are stored",
}
_LAYOUT_SOURCES = {
    "--layout": "given by --layout",
    "file": "as the file says",
    "rank": "by the number of axes",
    "--like": "as is usual in {like}",
    "tensor": "as is usual for a torch tensor",
    "shape": "the only plausible reading; --layout sets another",
}

_DEFAULTS = {
    "tensor": "those of networks, since the input declares no axes",
    "measurement": "those of pictures and measurements",
    "map": "those of maps, which keep their edges",
}

_LISTED = {"period", "cycle", "grid"}  # The rules whose windows have their edges from an axis.


def array_words(shape: Shape, dtype: str | None, layout: str) -> str:
    return " ".join(filter(None, [show_shape(shape), dtype, layout and f"({layout})"]))


def input_words(facts: Facts) -> str:
    return array_words(facts.input_shape, facts.dtype, facts.layout)


def output_words(facts: Facts) -> str:
    if isinstance(facts, ZonalFacts):
        return "a table" if facts.output_shape[0] is None else counted(facts.output_shape[0], "row")
    return array_words(facts.output_shape, facts.output_dtype, facts.output_layout)


def layout_words(layout: str, source: str, like: str | None) -> str:
    return f"{layout}, {_LAYOUT_SOURCES[source].format(like=like)}"


def _roi_phrases(facts: RoiFacts) -> list[str]:
    if facts.size is None:
        return ["each box at its own size", f"scale {facts.spatial_scale:g}"]
    phrases = [f"roi {show_shape(facts.size)}", facts.method]
    if facts.method == "align":
        phrases.append(facts.reduce)
        if facts.reduce != MODE.name:
            phrases.append(f"sampling ratio {facts.sampling_ratio or 'adaptive'}")
        phrases.append("aligned" if facts.aligned else "not aligned")
    return [*phrases, f"scale {facts.spatial_scale:g}"]


def _window_phrases(facts: WindowFacts) -> list[str]:
    if facts.kernel is None or facts.stride is None:
        is_listed = facts.rules.keys() & _LISTED
        return [f"{'' if is_listed else 'adaptive '}{facts.op} over {facts.axes}"]
    phrases = [f"{facts.op} {show_shape(facts.kernel)} over {facts.axes}", f"stride {show_shape(facts.stride)}"]
    if max(facts.dilation) > 1:
        phrases.append(f"dilation {show_shape(facts.dilation)}")
    if facts.ceil:
        phrases.append("ceil")
    return phrases


def window_words(facts: Facts) -> str:
    if isinstance(facts, RoiFacts):
        phrases = _roi_phrases(facts)
    elif isinstance(facts, ZonalFacts):
        phrases = [f"{', '.join(facts.stats)} of each label"]
    elif isinstance(facts, PyramidFacts):
        phrases = [f"pyramid by {facts.op}"]
    else:
        assert isinstance(facts, WindowFacts)
        phrases = _window_phrases(facts)
    if facts.like:
        phrases.append(f"like {facts.like}")
    return ", ".join(phrases)


def padding_words(facts: WindowFacts) -> str:
    if not any(map(any, facts.padding)):
        return "none"
    pads = zip(facts.axes, facts.padding, strict=True)
    sides = ", ".join(f"{axis} {before}:{after}" for axis, (before, after) in pads)
    return f"{sides} (before:after), {'holds zeros' if facts.pad_mode == 'zero' else 'ignored'}"


def dropped_words(facts: WindowFacts) -> str:
    dropped = [f"{counted(n, 'cell')} of {axis}" for axis, n in zip(facts.axes, facts.dropped, strict=True) if n]
    return f"the last {' and '.join(dropped)}" if dropped else "none"


def array_rows(facts: Facts) -> list[Row]:
    return [("input", input_words(facts)), ("output", output_words(facts))]


def _rule_words(name: str, rule: object) -> str:
    value = f"({some_of(rule, 12)})" if isinstance(rule, list) else "" if rule is True else rule
    return f"{name.replace('_', ' ')} {value}".strip()


def setting_rows(facts: Facts) -> list[Row]:
    rows = [("layout", layout_words(facts.layout, facts.layout_source, facts.like)), ("window", window_words(facts))]
    if isinstance(facts, RoiFacts):
        rows.append(("boxes", str(facts.output_shape[0])))
    elif isinstance(facts, PyramidFacts):
        for number, level in enumerate(facts.levels):
            window = f", each of {show_shape(level.factors)} cells" if number else ""
            rows.append((f"level {number}", show_shape(level.shape) + window))
    elif isinstance(facts, WindowFacts):
        rows += [("padding", padding_words(facts)), ("dropped", dropped_words(facts))]
        if (
            facts.kernel is None
            and facts.op in (AVG.name, SUM.name)
            and not (facts.like or facts.rules.keys() & {"split_cells", *_LISTED})
        ):
            rows.append(("overlap", "a cell that windows share counts whole in each; --split-cells divides it"))
    if facts.defaults in _DEFAULTS:
        rows.append(("defaults", _DEFAULTS[facts.defaults]))
    if facts.rules:
        rows.append(("values", ", ".join(map(_rule_words, facts.rules, facts.rules.values()))))
    return rows


def brief(facts: Facts) -> str:
    """The shapes, and whatever is unusual, for one line of a batch."""
    words = f"{show_shape(facts.input_shape)} -> {output_words(facts)}"
    if isinstance(facts, PyramidFacts):
        words += f", {counted(len(facts.levels), 'level')}"
    if isinstance(facts, WindowFacts):
        if any(map(any, facts.padding)):
            words += f", padding {show_padding(facts.padding)}"
        if any(facts.dropped):
            words += f", dropped {dropped_words(facts)}"
    return words
