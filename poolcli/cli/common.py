"""Reading the flags that several commands share."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from ..geometry import notation
from ..geometry.settings import Settings

if TYPE_CHECKING:
    from ..formats.model import ReadOptions

Flags = Mapping[str, Any]


def given(flags: Flags, settings: Any = Settings) -> dict[str, Any]:
    """The flags that were typed and are fields of these settings."""
    names = {field.name for field in fields(settings)} - {"op"}
    return {name: value for name, value in flags.items() if name in names and value is not None and value is not False}


def threads(flags: Flags) -> int:
    from ..engine.threads import usable_cores

    return notation.integer("--jobs", flags["jobs"], least=1) if flags.get("jobs") else usable_cores()


def read_options(flags: Flags, op: str | None) -> "ReadOptions":
    from ..formats.model import ReadOptions
    from ..jobs.memory import default_budget

    palette = notation.choice(
        "--palette", flags["palette"] or ("index" if op == "mode" else "expand"), ("index", "expand")
    )
    budget = notation.byte_count("--max-memory", flags["max_memory"]) if flags.get("max_memory") else default_budget()
    return ReadOptions(flags["key"], palette == "index", budget)
