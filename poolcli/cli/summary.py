"""A record in words: the shape report."""

from collections.abc import Mapping
from typing import Any

from ..geometry.errors import counted
from ..geometry.notation import show_padding, show_shape

_LAYOUT_SOURCES = {
    "--layout": "given by --layout",
    "file": "as the file says",
    "rank": "by the number of axes",
    "--like": "as is usual in {like}",
    "shape": "the only plausible reading; --layout sets another",
}


def array_words(shape: Any, dtype: str | None, layout: str) -> str:
    return " ".join(filter(None, [show_shape(shape), dtype, f"({layout})"]))


def layout_words(record: Mapping[str, Any]) -> str:
    return f"{record['layout']}, {_LAYOUT_SOURCES[record['layout_source']].format(like=record.get('like'))}"


def window_words(record: Mapping[str, Any]) -> str:
    like = f", like {record['like']}" if record["like"] else ""
    if record["op"] == "roi":
        ratio, aligned = record["sampling_ratio"] or "adaptive", "aligned" if record["aligned"] else "not aligned"
        sampling = f"sampling ratio {ratio}, {aligned}"
        how = f"align, {record['reduce']}, {sampling}" if record["method"] == "align" else "pool"
        return f"roi {show_shape(record['size'])}, {how}, scale {record['spatial_scale']:g}{like}"
    if record["kernel"] is None:
        return f"adaptive {record['op']} over {record['axes']}{like}"
    dilation = f", dilation {show_shape(record['dilation'])}" * (max(record["dilation"]) > 1)
    window = (
        f"{record['op']} {show_shape(record['kernel'])} over {record['axes']}, stride {show_shape(record['stride'])}"
    )
    return f"{window}{dilation}{', ceil' * record['ceil']}{like}"


def padding_words(record: Mapping[str, Any]) -> str:
    if not any(map(any, record["padding"])):
        return "none"
    sides = ", ".join(
        f"{axis} {before}:{after}" for axis, (before, after) in zip(record["axes"], record["padding"], strict=True)
    )
    return f"{sides} (before:after), {'holds zeros' if record['pad_mode'] == 'zero' else 'ignored'}"


def dropped_words(record: Mapping[str, Any]) -> str:
    dropped = [
        f"{counted(n, 'cell')} of {axis}" for axis, n in zip(record["axes"], record["dropped"], strict=True) if n
    ]
    return f"the last {' and '.join(dropped)}" if dropped else "none"


def report_rows(record: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("input", array_words(record["input_shape"], record["dtype"], record["layout"])),
        ("output", array_words(record["output_shape"], record["output_dtype"], record["output_layout"])),
        ("layout", layout_words(record)),
        ("window", window_words(record)),
    ]
    if record["op"] == "roi":
        return [*rows, ("boxes", str(len(record["regions"])))]
    rows += [("padding", padding_words(record)), ("dropped", dropped_words(record))]
    if "quant_scale" in record:
        rows.append(("quantized", f"scale {record['quant_scale']:g}, zero point {record['zero_point']}"))
    return rows + [(name, str(record[name])) for name in ("nodata", "indices") if name in record]


def brief(record: Mapping[str, Any]) -> str:
    """The shapes, and whatever is unusual, for one line of a batch."""
    result = array_words(record["output_shape"], record["output_dtype"], record["output_layout"])
    words = f"{show_shape(record['input_shape'])} -> {result}"
    if record["op"] != "roi" and any(map(any, record["padding"])):
        words += f", padding {show_padding(record['padding'])}"
    if record["op"] != "roi" and any(record["dropped"]):
        words += f", dropped {dropped_words(record)}"
    return words
