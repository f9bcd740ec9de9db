"""What became of one task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from ..base.errors import some_of
from ..base.serial import Inlining, JsonObject, inline, optional, to_json
from ..formats.header import Header
from ..formats.protocol import Member
from ..planning.facts import Facts

# Every record has these keys, in this order. They are null where they do not apply, or were not found out.
_KEYS = (
    *("input", "output", "status", "error", "warnings", "op", "like", "layout", "layout_source", "dtype"),
    *("input_shape", "output_layout", "output_dtype", "output_shape"),
    *("kernel", "stride", "dilation", "padding", "pad_mode", "ceil", "dropped"),
)


class Status(StrEnum):
    OK = "ok"
    PLANNED = "planned"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class BoxRecord:
    """Ties one result of `roi` to the box that it was cut by."""

    index: int
    row: int | None
    id: int | str | None
    label: str | None
    label_name: str | None
    batch_index: int
    box: Sequence[float]
    file: str


@dataclass(frozen=True)
class MemberRecord:
    """One variable of a dataset, or one image of a plate."""

    key: str
    op: str | None  # None if it was copied.
    input_shape: Sequence[int | None]
    output_shape: Sequence[int | None]

    @classmethod
    def of(cls, key: str, facts: Facts) -> "MemberRecord":
        return cls(key, facts.op, facts.input_shape, facts.output_shape)


def merged_warnings(by_field: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Each warning once, with the keys of the fields that it is about."""
    about: dict[str, list[str]] = {}
    for key, warnings in by_field:
        for warning in warnings:
            about.setdefault(warning, []).append(key)
    return [f"{some_of(keys, 4)}: {warning}" if all(keys) else warning for warning, keys in about.items()]


@dataclass(kw_only=True)
class Record(Inlining):
    """A task fills it in as facts become known, so that a failed one still has those."""

    input: str
    output: str | None
    op: str
    like: str | None
    status: Status = Status.OK
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    dtype: str | None = None
    input_shape: Sequence[int] | None = None
    facts: Facts | None = inline()
    inputs: Sequence[str] | None = optional()  # The files of a stack, in its order.
    label_images: Sequence[str] | None = optional()
    members: Sequence[MemberRecord] | None = optional()
    key: str | None = optional()
    palette: str | None = optional()
    quality: int | None = optional()
    indices: str | None = optional()
    box_format: str | None = optional()
    box_counts: dict[str, int] | None = optional()  # Those that were left out, or that need a second look.
    regions: Sequence[BoxRecord] | None = optional()
    table: dict[str, Any] | None = optional()  # The columns of `zonal`.

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name in _KEYS:
                return None
            raise

    def note_input(self, member: Member, header: Header) -> None:
        self.dtype = header.stored_dtype
        self.input_shape = header.shape
        self.palette = header.meta.palette_rule
        self.key = member.key
        self.inputs = member.stacked_files or None

    def fail(self, error: str) -> "Record":
        self.status = Status.FAILED
        self.error = error
        return self

    def to_json(self) -> JsonObject:
        return dict.fromkeys(_KEYS) | to_json(replace(self, table=None))
