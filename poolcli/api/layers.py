"""The functions that answer for a layer without its data. For bare dimensions, none of them imports NumPy."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, overload

from ..base import notation
from ..base.errors import PoolError, UsageError, errors_about
from ..base.keys import split_key
from ..planning.facts import WindowFacts
from ..planning.fields import flag
from ..planning.operations import MAX, Operation, operation_named
from ..planning.plan import Plan, Traits
from ..planning.planner import NO_TRAITS, make_plan, with_letters
from ..planning.settings import Settings
from .file_keywords import Shape
from .keywords import Kernel, OutputShape, Pooling
from .messages import public, require_known, warn
from .parsing import window_settings

if TYPE_CHECKING:
    from ..porting.shape.chain import ChainAnswer
    from ..porting.shape.model import ModelAnswer
    from ..porting.shape.questions import FrameworksAnswer, SettingsAnswer
    from ..porting.translate.layers import Translation
    from ..porting.translate.models import NodeTranslation

MODEL_SUFFIXES = (".onnx", ".tflite")
Dimensions = Sequence[int | None] | str


def _settings(op: str | None, kernel: Kernel, keywords: Mapping[str, Any], what: str = "the operation") -> Settings:
    return window_settings(operation_named(op, what) if op else MAX, kernel, keywords)


@public
def output_shape(
    shape: Dimensions, kernel: Kernel = None, *, op: str = MAX.name, **keywords: Unpack[OutputShape]
) -> tuple[int | None, ...]:
    """The shape that `pool` would give. An unknown size, None, passes through if its axis is not pooled."""
    require_known(keywords, OutputShape)
    sizes = notation.dimensions(shape)
    return tuple(make_plan(_settings(op, kernel, keywords), sizes).facts_for(sizes).output_shape)


@public
def model_shapes(
    model: str | os.PathLike[str],
    *,
    shape: Dimensions | Mapping[str, Dimensions] | None = None,
    key: str | None = None,
) -> "ModelAnswer":
    """The shape, receptive field and total stride at each node of an ONNX model.

    `shape` is that of the first input, or of several by their names. Fields are measured on the input `key`.
    """
    from ..porting.shape.model import trace_model

    by_name = shape if isinstance(shape, Mapping) else {"": shape}
    shapes = {name: notation.dimensions(sizes) for name, sizes in by_name.items() if sizes is not None}
    with errors_about(model):
        return trace_model(Path(model), shapes, key)


@overload
def translate(op: os.PathLike[str], *, to: str | None, shape: Dimensions | None = None) -> "list[NodeTranslation]": ...
@overload
def translate(
    op: str, kernel: Kernel = None, *, to: str | None, shape: Dimensions | None = None, **keywords: Unpack[Pooling]
) -> "Translation": ...
@public
def translate(
    op: str | os.PathLike[str],
    kernel: Kernel = None,
    *,
    to: str | None,
    shape: Dimensions | None = None,
    **keywords: Unpack[Pooling],
) -> "Translation | list[NodeTranslation]":
    """Write a layer of the framework `like` as code for the framework `to`.

    Given the path of an ONNX model in place of an operation, it does so for each pooling node.
    """
    from ..porting.translate import layers
    from ..porting.translate.targets import target_named

    require_known(keywords, Pooling)
    target = target_named(to)
    dimensions = None if shape is None else notation.dimensions(shape)
    if not isinstance(op, str) or op.lower().endswith(MODEL_SUFFIXES):
        from ..porting.translate.models import translate_model

        nodes, warnings = translate_model(Path(op), target, dimensions)
        warn(warnings)
        return nodes
    settings = window_settings(operation_named(op), kernel, keywords)
    return layers.translate(settings, target, dimensions)


class _Subject(NamedTuple):
    shape: notation.Shape
    dtype: str | None = None
    traits: Traits = NO_TRAITS


def _is_file(text: str) -> bool:
    return os.path.exists(split_key(text).file) and not re.fullmatch(r"[\dx]+", text)


def _subject(text: str, op: Operation, keywords: Shape) -> _Subject:
    if not _is_file(text):
        try:
            return _Subject(notation.dimensions(text))
        except UsageError as error:
            if re.search(r"/|\.[a-z]\w*(:|$)", text, re.IGNORECASE):
                raise PoolError(f"{text}: no such file") from None
            raise UsageError(error.args[0], "give dimensions such as 1x3x224x224, or a file") from None
    from ..formats.opening import open_named
    from .calls import read_options

    with errors_about(text):
        header = open_named(text, read_options(keywords, op)).header
    return _Subject(header.shape, header.dtype, header.traits)


class MemberShape(NamedTuple):
    key: str
    facts: WindowFacts
    notes: Sequence[str]


def member_shapes(subject: str, op: str | None, kernel: Kernel, **keywords: Unpack[Shape]) -> list[MemberShape]:
    """What pooling would do to each array of a file that has several, or whose dates the windows need.

    For any other subject the list is empty.
    """
    if not _is_file(subject):
        return []
    settings = _settings(op, kernel, keywords, "--op")
    file, key = split_key(subject)
    if (key or keywords.get("key") is not None) and not settings.period:
        return []
    from ..formats.protocol import Member
    from ..jobs.applying import plan_fields
    from ..jobs.tree import Form, open_container, open_tree
    from ..jobs.values import Target
    from ..jobs.windows.planning import WindowRegions
    from .calls import read_options

    options = read_options(keywords, settings.op)
    member = Member(Path(file), subject, key or options.key)
    with errors_about(subject):
        forms = set(Form)
        tree = open_tree([member], options, forms) if settings.period else open_container(member, options, forms)
        if tree is None:
            return []
        settings.require_whole_call()
        regions = WindowRegions(tree, settings, {}, ignores_labels=True)
        poolings, _ = plan_fields(tree, regions, lambda field: Target(holds_scale=True, marks_missing=True))
    return [MemberShape(pooling.field.key, pooling.facts, pooling.plan.notes) for pooling in poolings]


class ShapeQuestions:
    """What `shape` can say of some dimensions, or of a file's, under some settings."""

    def __init__(self, subject: str, op: str | None, kernel: Kernel, **keywords: Unpack[Shape]) -> None:
        settings = _settings(op, kernel, keywords, "--op")
        shape, dtype, traits = _subject(subject, settings.op, keywords)
        self._settings, traits = with_letters(settings, shape, traits)
        self._subject = _Subject(shape, dtype, traits)

    def _require_window(self) -> None:
        if self._subject.dtype and not self._settings.window_values:
            raise UsageError(
                "no window is given", "add a kernel (-k 2), --size or --global; poolcli info FILE describes a file"
            )

    def plan(self) -> tuple[Plan, WindowFacts]:
        self._require_window()
        plan = make_plan(self._settings, *self._subject)
        return plan, plan.facts() if self._subject.dtype else plan.facts_for(self._subject.shape)

    def across_frameworks(self) -> "FrameworksAnswer":
        from ..porting.shape.questions import across_frameworks

        self._require_window()
        return across_frameworks(self._settings, *self._subject)

    def chain(self, layers: Sequence[str]) -> "ChainAnswer":
        from ..porting.shape.chain import trace

        settings = self._settings
        extra = [name for name in settings.given if name not in ("like", "layout")]
        if extra:
            word = "--global" if settings.size == (1,) else flag(extra[0])
            raise UsageError(f"{word} does not go with --layer", "put it in a layer, as in --layer 'max k=3 s=2'")
        return trace(layers, self._subject.shape, settings.like, settings.layout, self._subject.traits)

    def settings_for(self, size: str) -> "SettingsAnswer":
        from ..porting.shape.questions import settings_for

        if self._settings.size or self._settings.max_side or self._settings.squeeze:
            raise UsageError("--to cannot be combined with --size, --global, --max-side or --squeeze")
        return settings_for(notation.sizes("--to", size), self._settings, self._subject.shape, self._subject.traits)
