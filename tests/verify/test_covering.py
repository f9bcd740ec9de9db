"""The cases of `vectors` meet every pair of conditions, catch reported bugs, and pass real frameworks."""

import functools
import itertools
import random

import numpy as np
import pytest
from verify.reported_kernels import KERNELS

import poolcli
from poolcli.verify.trial.covering import covering, pairs


@pytest.mark.parametrize("seed", range(5))
def test_a_covering_has_every_pair_that_can_occur(seed):
    draws = random.Random(seed)
    levels = [[f"{factor}{level}" for level in range(draws.randint(2, 4))] for factor in "abcde"]
    rows = [row for row in itertools.product(*levels) if not {"a0", "b1"} <= set(row)]
    chosen = covering({row: pairs(row) for row in rows}, lambda _: 1)

    def met(some):
        return {pair for row in some for pair in itertools.combinations(row, 2)}

    assert met(chosen) == met(rows)
    second, most = sorted(map(len, levels))[-2:]
    assert len(chosen) <= 2 * second * most


def test_a_covering_prefers_cheap_cases():
    goals = {"both": {1, 2}, "one": {1}, "two": {2}}
    assert covering(goals, {"both": 1, "one": 1, "two": 1}.get) == ["both"]
    assert covering(goals, {"both": 9, "one": 1, "two": 1}.get) == ["one", "two"]


def conditions_of(case):
    """Groups of conditions, read off the arrays alone."""
    items, channels, height, width = case.input.shape
    columns = case.expected.shape[3]
    return [
        {"batch": items > 1, "one item": items == 1},
        {
            "one channel": channels == 1,
            "16 channels": channels % 32 == 16,
            "64 channels": channels % 64 == 0,
            "channel tail": channels > 16 and channels % 4 > 0,
            "many channels": channels > 256,
        },
        {"odd height": height % 2 == 1, "even height": height % 2 == 0, "many rows": height > 256},
        {"odd width": width % 2 == 1, "even width": width % 2 == 0},
        {"16 columns": columns % 16 == 0, "column tail": columns > 16 and columns % 4 > 0},
    ]


@pytest.mark.parametrize(
    "layer",
    [{"kernel": 2}, {"kernel": 3, "stride": 2, "padding": "same"}, {"kernel": 3, "stride": 2, "ceil": True}],
    ids=str,
)
def test_each_condition_meets_every_other_and_all_values(layer):
    cases = poolcli.vectors("max", layout="NCHW", nan="propagate", **layer)
    met = set()
    for case in cases:
        names = [name for group in conditions_of(case) for name, holds in group.items() if holds]
        pattern = case.name.split("_")[0]
        if min(case.expected.shape[2:]) > 1:
            met |= {(pattern, name) for name in names}
            met |= set(itertools.combinations(names, 2) if pattern == "random" else ())
    groups = conditions_of(cases[0])
    wanted = {pair for one, other in itertools.combinations(groups, 2) for pair in itertools.product(one, other)}
    wanted |= set(itertools.product(["negative", "extremes", "ties", "nan"], itertools.chain(*groups)))
    assert wanted - met <= {("many channels", "many rows")}  # That one is too large for a quick run.
    assert len(cases) < 300 and sum(case.input.size for case in cases) < 10**7


def test_long_sums_meet_every_kind_of_channel_count():
    cases = poolcli.vectors("avg", global_=True, like="tflite", dtype="int8")
    counts = {case.input.shape[3] for case in cases if np.abs(case.input.sum((1, 2))).max() > 2**16}
    assert {1, 4, 16, 64} <= counts and any(count > 16 and count % 2 for count in counts)


@pytest.mark.parametrize(
    ("op", "layer", "patterns"),
    [
        ("max", {"like": "torch"}, ["infinite", "nan"]),
        ("avg", {"like": "onnx"}, ["infinite", "nan"]),
        ("max", {"nan": "ignore"}, ["nan"]),
        ("max", {"like": "onnx"}, []),
        ("max", {"like": "keras"}, []),
        ("max", {}, []),
        ("max", {"like": "torch", "dtype": "int8"}, []),
    ],
    ids=str,
)
def test_nan_is_tried_last_and_only_where_its_result_is_promised(op, layer, patterns):
    cases = poolcli.vectors(op, 2, shape=(1, 4, 6, 8), **layer)
    others = [case for case in cases if not np.isfinite(case.input).all()]
    assert sorted(case.name.split("_")[0] for case in others) == patterns
    assert all(np.isfinite(case.input).all() for case in cases[: len(cases) - len(others)])


@functools.lru_cache(1)
def cases_for(op, **layer):
    return poolcli.vectors(op, **layer)


def first_failure(kernel, op, layer, **more):
    settings = {name: value for name, value in layer.items() if name != "dtype"}
    for case in cases_for(op, **layer, **more):
        output = kernel(case.input.copy())
        if not np.array_equal(output, case.expected, equal_nan=True):
            verdict = poolcli.check(case.input, output, op, **settings)
            if verdict.conclusive and not verdict.ok:
                return case.name, verdict
    return None


# keras promises nothing for NaN, so a default run misses this one.
HINTS = {"only_nan_gives_the_lowest_float": {"nan": "ignore"}}


@pytest.mark.parametrize("name", sorted(KERNELS, key=lambda name: str(KERNELS[name][1:])))  # By their layers.
def test_a_reported_bug_is_caught(monkeypatch, name):
    monkeypatch.setattr(
        "poolcli.verify.check.verdict.causes", lambda *_: []
    )  # Their search is slow, and is not judged.
    assert first_failure(*KERNELS[name], **HINTS.get(name, {}))


LAYERS = [
    {"kernel": 2, "stride": 2},
    {"kernel": 3, "stride": 2, "padding": 1, "ceil": True},
    {"global_": True},
]


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layer", [*LAYERS, {"size": 7}], ids=str)
@pytest.mark.parametrize("op", ["max", "avg"])
def test_torch_passes(op, layer, dtype):
    import torch
    from torch.nn import functional

    def kernel(x):
        tensor = torch.from_numpy(x)
        if "kernel" not in layer:
            return getattr(functional, f"adaptive_{op}_pool2d")(tensor, layer.get("size", 1)).numpy()
        window = layer["kernel"], layer["stride"], layer.get("padding", 0)
        return getattr(functional, f"{op}_pool2d")(tensor, *window, ceil_mode="ceil" in layer).numpy()

    assert not first_failure(kernel, op, {**layer, "like": "torch", "layout": "NCHW", "dtype": dtype})


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
@pytest.mark.parametrize(("op", "kind"), [("max", "MaxPool"), ("avg", "AveragePool"), ("lp", "LpPool")])
def test_onnx_runtime_passes(op, kind, layer, dtype):
    import onnxruntime
    from onnx import helper

    node = helper.make_node(f"Global{kind}", ["x"], ["y"])
    if "kernel" in layer:
        window = {"kernel_shape": [layer["kernel"]] * 2, "strides": [layer["stride"]] * 2}
        edges = {"pads": [layer.get("padding", 0)] * 4, "ceil_mode": int("ceil" in layer)}
        node = helper.make_node(kind, ["x"], ["y"], **window, **edges)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ends = ([helper.make_tensor_value_info(name, element, None)] for name in "xy")
    graph = helper.make_graph([node], "g", *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    settings = {**layer, "like": "onnx", "layout": "NCHW", "dtype": dtype}
    assert not first_failure(lambda x: session.run(None, {"x": x})[0], op, settings)
