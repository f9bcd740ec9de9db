"""The shapes, receptive fields and total strides of an ONNX model, through its branches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...base.errors import PoolError, listed, some_of, suggestion
from ...base.notation import Pads, Shape, Sizes, show_shape
from ...base.serial import Inlining, inline
from ...planning.layout import SPACES
from .. import onnx_model
from .graph import Inference, Node, Value
from .operators import is_spatial, passed
from .reach import Reach, Untraceable, joined, plain_number


@dataclass(frozen=True, kw_only=True)
class ValueFacts:
    """A value's shape, and its stride and field on each spatial axis of the input that it depends on."""

    output_shape: Shape | None
    cumulative_stride: Sequence[float | None]  # None stands for one that is not known.
    receptive_field: Sequence[int | None]
    is_global: bool  # A node on the way has combined all cells of each spatial axis.


@dataclass(frozen=True, kw_only=True)
class NodeAnswer(Inlining):
    layer: str
    op: str
    output: str
    input_shape: Shape | None
    kernel: Sizes | None
    stride: Sizes | None
    dilation: Sizes | None
    padding: Pads | None
    dropped: Sizes | None
    facts: ValueFacts = inline()
    changes_nothing: bool  # It has one input and no window, and keeps the shape, field and stride.


@dataclass(frozen=True, kw_only=True)
class OutputAnswer(Inlining):
    name: str
    facts: ValueFacts = inline()


@dataclass(frozen=True, kw_only=True)
class ModelAnswer(Inlining):
    input: str  # The one on which fields are measured.
    input_shape: Shape | None
    layout: str | None
    axes: str | None
    inputs: dict[str, Shape | None]
    layers: Sequence[NodeAnswer]
    outputs: Sequence[OutputAnswer]
    facts: ValueFacts = inline()  # Of the first output.
    notes: Sequence[str]


def _inputs_read(node: Node) -> list[tuple[int, str]]:
    """The places and names of the inputs whose values matter to a node."""
    if node.operator in ("Shape", "Size"):
        return []
    inputs = node.inputs[:1] if node.operator == "CastLike" else node.inputs
    return [(place, value.name) for place, value in enumerate(inputs) if value.name]


class _AxisTrace:
    """One axis of one input, followed through the model."""

    def __init__(self, nodes: Sequence[Node], source: str, axis: int, length: int) -> None:
        self.axis = axis
        self.is_spatial = False
        self.ends: list[str] = []  # The nodes at which the reach is lost, with the reasons.
        # Each value that depends on the input has an entry, which is None once its reach is lost.
        self.reaches: dict[str, Reach | None] = {source: Reach(axis, length)}
        for node in nodes:
            self._follow(node)

    def _follow(self, node: Node) -> None:
        arriving = {place: self.reaches[name] for place, name in _inputs_read(node) if name in self.reaches}
        if not arriving:
            return
        known = {place: reach for place, reach in arriving.items() if reach}
        self.reaches.update(dict.fromkeys(value.name for value in node.outputs))
        if len(known) < len(arriving):
            return
        if 0 in known and is_spatial(node, known[0]):
            self.is_spatial = True
        # The further outputs of other nodes are indices, masks or statistics.
        outputs = node.outputs if node.operator == "Split" else node.outputs[:1]
        try:
            for number, value in enumerate(outputs):
                self.reaches[value.name] = joined(
                    [passed(node, place, reach, number) for place, reach in known.items()]
                )
        except Untraceable as reason:
            self.ends.append(f"{node.name} ({node.operator}), since {reason}")


def _facts(value: Value, traces: Sequence[_AxisTrace]) -> ValueFacts:
    reaches = [trace.reaches[value.name] for trace in traces if value.name in trace.reaches]
    return ValueFacts(
        output_shape=value.shape,
        cumulative_stride=[plain_number(reach.stride) if reach else None for reach in reaches],
        receptive_field=[reach.field if reach else None for reach in reaches],
        is_global=bool(reaches) and all(reach and reach.is_global for reach in reaches),
    )


def _layers(nodes: Sequence[Node], inputs: Sequence[Value], traces: Sequence[_AxisTrace]) -> list[NodeAnswer]:
    """The nodes that work on the inputs' values, and not just on weights or shapes."""
    facts = {value.name: _facts(value, traces) for value in inputs}
    layers = []
    for node in nodes:
        arriving = [facts[name] for _, name in _inputs_read(node) if name in facts]
        if not arriving:
            continue
        facts |= {value.name: _facts(value, traces) for value in node.outputs}
        result = facts[node.outputs[0].name]
        windows = node.windows
        layers.append(
            NodeAnswer(
                layer=node.name,
                op=node.operator,
                output=node.outputs[0].name,
                input_shape=arriving[0].output_shape,
                kernel=tuple(window.kernel for window in windows) or None,
                stride=tuple(window.stride for window in windows) or None,
                dilation=tuple(window.dilation for window in windows) or None,
                padding=tuple((window.before, window.after) for window in windows) or None,
                dropped=tuple(window.dropped for window in windows) or None,
                facts=result,
                changes_nothing=arriving == [result] and not windows,
            )
        )
    return layers


def _example(shape: Shape | None) -> str:
    """A shape to suggest, with the usual sizes of a picture in the open places."""
    sizes = list(shape or (1, 3, None, None))
    sizes[0] = sizes[0] or 1
    if len(sizes) == 4 and not {1, 3} & {sizes[1], sizes[3]}:
        channel_axis = 3 if sizes[1] and sizes[1] == sizes[2] else 1
        sizes[channel_axis] = sizes[channel_axis] or 3
    return show_shape(size or 224 for size in sizes)


def _require_sizes(shapes: Mapping[str, Shape | None]) -> None:
    """Every size of every input must be known, but for the batch."""
    open_inputs = {name: shape for name, shape in shapes.items() if shape is None or None in shape[1:]}
    if not open_inputs:
        return
    described = listed((f"{name} is {show_shape(shape or [None])}" for name, shape in open_inputs.items()), "and")
    if len(shapes) == 1:
        advice = f"give them, as in --shape {_example(*shapes.values())}"
    else:
        examples = listed((f"{name}={_example(shape)}" for name, shape in open_inputs.items()), "and")
        advice = f"give --shape for each by its name, such as {examples}"
    raise PoolError(f"the model leaves sizes open: {described}", advice)


def _settle_inputs(graph: Any, given: Mapping[str, Shape]) -> list[str]:
    """Give each input all of its sizes, and return notes on them. The first input may be given without its name."""
    inputs = {onnx_model.as_text(value.name): value for value in onnx_model.inputs_of(graph)}
    notes = []
    for name, shape in given.items():
        name = name or next(iter(inputs))
        if name not in inputs:
            raise PoolError(f"the model has no input {name}", suggestion(name, list(inputs)))
        if 0 in shape:
            raise PoolError(f"--shape is {show_shape(shape)}, which has no cells")
        declared = onnx_model.shape_of(inputs[name].type) or ()
        onnx_model.set_shape(graph, inputs[name], shape)
        if any(fixed and size and fixed != size for fixed, size in zip(declared, shape, strict=False)):
            notes.append(f"the model fixes {name} at {show_shape(declared)}, so a runtime would refuse this shape")

    shapes = {name: onnx_model.shape_of(value.type) for name, value in inputs.items()}
    _require_sizes(shapes)
    batches = [shape[0] for shape in shapes.values() if shape and shape[0] and given]
    batch = batches[0] if batches else 1
    for name, sizes in shapes.items():
        if sizes and sizes[0] is None:
            onnx_model.set_shape(graph, inputs[name], [batch, *sizes[1:]])
            notes.append(f"the first size of {name} is open, and is taken as {batch}")
    return notes


def _measured(nodes: Sequence[Node], inputs: Sequence[Value], key: str | None) -> tuple[Value, list[_AxisTrace]]:
    """The input on which fields are measured, which by default is the first with a spatial axis, and all its axes."""
    candidates = [value for value in inputs if key in (None, value.name)]
    if not candidates:
        raise PoolError(f"the model has no input {key}", suggestion(key or "", [value.name for value in inputs]))
    traced = []
    for value in candidates:
        traces = [_AxisTrace(nodes, value.name, axis, length) for axis, length in enumerate(value.sizes or ())]
        if any(trace.is_spatial for trace in traces):
            return value, traces
        traced.append((value, traces))
    return traced[0]


def _layout(traces: Sequence[_AxisTrace]) -> str | None:
    """The letters of the input's axes, as the model's windows take them."""
    rank = sum(trace.is_spatial for trace in traces)
    if not 1 <= rank <= len(SPACES) or len(traces) > rank + 2:
        return None
    spatial = iter(SPACES[rank - 1])
    others = iter("CN" if traces[0].is_spatial else "NC")
    return "".join(next(spatial) if trace.is_spatial else next(others) for trace in traces)


def _limits(source: Value, traces: Sequence[_AxisTrace], layers: Sequence[NodeAnswer]) -> list[str]:
    """Notes on where the knowledge ends."""
    notes = []
    unshaped = [layer for layer in layers if layer.output_shape is None or None in layer.output_shape]
    if unshaped:
        notes.append(f"the first shape that cannot be inferred is that of {unshaped[0].layer} ({unshaped[0].op})")
    spatial = [trace for trace in traces if trace.is_spatial]
    if not spatial:
        notes.append(f"no axis of {source.name} can be followed to a convolution or pool, so no field is given")
    followed = spatial or traces[2:3]  # The third axis is spatial whether the channels come first or last.
    ends = list(dict.fromkeys(end for trace in followed for end in trace.ends))
    notes += [f"fields are not known from the node {end}" for end in ends[:3]]
    if ends[3:]:
        notes.append(f"they also end at {len(ends) - 3} more of the nodes")
    return notes


def trace_model(path: Path, input_shapes: Mapping[str, Shape], key: str | None) -> ModelAnswer:
    model = onnx_model.load(path)
    with onnx_model.damage_as_errors():
        notes = _settle_inputs(model.graph, input_shapes)
        input_names = [value.name for value in onnx_model.inputs_of(model.graph)]
        inference = Inference(*onnx_model.prepared(model, path.parent))
        nodes = list(inference.nodes())
        inputs = [inference.value(name) for name in input_names]
        results = [inference.value(value.name) for value in model.graph.output]
        source, traces = _measured(nodes, inputs, key)
        spatial = [trace for trace in traces if trace.is_spatial]
        layers = _layers(nodes, inputs, spatial)
    if not results:
        raise PoolError("the model has no output")
    others = [value.name for value in inputs if value is not source]
    if others and spatial:
        notes.append(f"fields are measured on {source.name}, and --key chooses another input: {some_of(others, 8)}")
    outputs = [OutputAnswer(name=value.name, facts=_facts(value, spatial)) for value in results]
    layout = _layout(traces)
    return ModelAnswer(
        input=source.name,
        input_shape=source.shape,
        layout=layout,
        axes="".join(layout[trace.axis] for trace in spatial) if layout else None,
        inputs={value.name: value.shape for value in inputs},
        layers=layers,
        outputs=outputs,
        facts=outputs[0].facts,
        notes=notes + _limits(source, traces, layers),
    )
