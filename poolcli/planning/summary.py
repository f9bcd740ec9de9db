"""The shape report, put together from the facts of any kind of job."""

from ..base.errors import some_of
from ..base.notation import show_shape
from .facts import Facts, Row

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


def layout_words(layout: str, source: str, like: str | None) -> str:
    return f"{layout}, {_LAYOUT_SOURCES[source].format(like=like)}"


def window_words(facts: Facts) -> str:
    phrases = facts.phrases()
    if facts.like:
        phrases.append(f"like {facts.like}")
    return ", ".join(phrases)


def array_rows(facts: Facts) -> list[Row]:
    return [("input", facts.input_words()), ("output", facts.output_words())]


def _rule_words(name: str, rule: object) -> str:
    words = name.replace("_", " ")
    if rule is True:
        return words
    if isinstance(rule, list):
        return f"{words} ({some_of(rule, 12)})"
    return f"{words} {rule}"


def setting_rows(facts: Facts) -> list[Row]:
    rows = [("layout", layout_words(facts.layout, facts.layout_source, facts.like)), ("window", window_words(facts))]
    rows += facts.detail_rows()
    if facts.defaults in _DEFAULTS:
        rows.append(("defaults", _DEFAULTS[facts.defaults]))
    if facts.rules:
        rows.append(("values", ", ".join(map(_rule_words, facts.rules, facts.rules.values()))))
    return rows


def brief(facts: Facts) -> str:
    """The shapes, and whatever is unusual, for one line of a batch."""
    return ", ".join([f"{show_shape(facts.input_shape)} -> {facts.output_words()}", *facts.remarks()])
