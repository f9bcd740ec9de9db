"""Faulty kernels, each modelled on a public bug report. They take and give NCHW, and share no code with poolcli."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Reported(NamedTuple):
    kernel: Callable
    op: str
    layer: dict


KERNELS: dict[str, Reported] = {}


def reported(op, **layer):
    def register(kernel):
        KERNELS[kernel.__name__] = Reported(kernel, op, {"layout": "NCHW", **layer})
        return kernel

    return register


def slide(length, kernel, stride, pad=0, ceil=False, dilation=1):
    """The positions under each window of an axis, those in the padding included."""
    span = dilation * (kernel - 1) + 1
    count = (length + 2 * pad - span + (stride - 1) * ceil) // stride + 1
    starts = [index * stride - pad for index in range(count)]
    return [range(start, start + span, dilation) for start in starts if start < length]


def bins(length, count):
    return [range(index * length // count, -(-(index + 1) * length // count)) for index in range(count)]


def on_axes(x, windows, *settings, **named):
    return [windows(length, *settings, **named) for length in x.shape[2:]]


def fold(x, axes, reduce, **start):
    for axis, windows in enumerate(axes, 2):
        inside = [[tap for tap in taps if 0 <= tap < x.shape[axis]] for taps in windows]
        x = np.stack([reduce(x.take(np.array(taps, int), axis), axis, **start) for taps in inside], axis)
    return x


def largest(x, axes):
    return fold(x, axes, np.max, initial=-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


def total(x, axes):
    return fold(x.astype(float), axes, np.sum)


def mean(x, axes):
    return (total(x, axes) / total(np.ones_like(x[:1, :1]), axes)).astype(x.dtype)


# https://github.com/tenstorrent/tt-metal/issues/27738
@reported("max", kernel=3, stride=1, like="torch")
def wide_reduction_with_a_partial_tile(x):
    y = largest(x, on_axes(x, slide, 3, 1))
    channels = x.shape[1]
    if channels > 256 and channels % 32 > 16:
        y[:, 256:] = np.roll(y[:, 256:], 8, 1)
    return y


# https://github.com/doonny/PipeCNN/issues/5
@reported("max", kernel=2, stride=1, dtype="int8")
def stops_early_on_odd_sides(x):
    y = largest(x, on_axes(x, slide, 2, 1))
    if x.shape[2] % 2 and x.shape[3] % 2:
        y[:, :, -1, -1] = 0
    return y


# https://github.com/PaddlePaddle/Anakin/issues/210
@reported("max", kernel=3, stride=2, ceil=True, like="torch")
def scalar_tail_misses_the_last_column(x):
    rows, columns = on_axes(x, slide, 3, 2, ceil=True)
    if len(columns) > 4 and len(columns) % 4 == 2:
        columns[-1] = columns[-1][:2]
    return largest(x, [rows, columns])


# https://github.com/apache/tvm/pull/20298
@reported("avg", kernel=17, like="tflite", dtype="int16")
def scaled_sum_passes_32_bits(x):
    sums = (total(x, on_axes(x, slide, 17, 17)).astype("int64") * 289).astype("int32") / 289
    return np.trunc(sums / 289 + np.copysign(0.5, sums)).astype("int16")


# https://github.com/robertknight/rten/pull/1456
@reported("avg", kernel=3, stride=2, padding=1, ceil=True, pad_mode="zero", like="onnx")
def overhang_in_the_divisor(x):
    return (total(x, on_axes(x, slide, 3, 2, 1, ceil=True)) / 9).astype(x.dtype)


# https://github.com/pytorch/executorch/pull/18616
@reported("avg", kernel=3, stride=2, padding=1, pad_mode="ignore", divisor=9, like="torch")
def own_divisor_is_ignored(x):
    return mean(x, on_axes(x, slide, 3, 2, 1))


# https://github.com/Theano/Theano/issues/3060
@reported("max", kernel=2, like="torch")
def nan_wins_only_as_the_first_cell(x):
    axes = on_axes(x, slide, 2, 2)
    first = largest(x, [[taps[:1] for taps in windows] for windows in axes])
    return np.where(np.isnan(first), first, fold(x, axes, np.fmax.reduce))


# https://github.com/pytorch/pytorch/issues/39044
@reported("max", kernel=3, like="torch")
def minus_infinity_becomes_finite(x):
    return fold(x, on_axes(x, slide, 3, 3), np.max, initial=np.finfo(x.dtype).min)


# https://github.com/keras-team/keras/issues/16158
@reported("max", kernel=2, like="keras")
def only_nan_gives_the_lowest_float(x):
    return fold(x, on_axes(x, slide, 2, 2), np.fmax.reduce, initial=np.finfo(x.dtype).min)


# https://github.com/flagos-ai/FlagGems/issues/4915
@reported("avg", size=3, like="torch")
def bins_end_at_the_floor(x):
    def floored(length):
        return [range(i * length // 3, max((i + 1) * length // 3, i * length // 3 + 1)) for i in range(3)]

    return mean(x, on_axes(x, floored))


# https://github.com/flagos-ai/FlagGems/pull/4924
@reported("avg", size=3, like="torch")
def loop_over_a_bin_ends_at_64(x):
    return mean(x, [[taps[:64] for taps in windows] for windows in on_axes(x, bins, 3)])


# https://github.com/pytorch/pytorch/issues/179931
@reported("avg", size=7, like="torch")
def long_items_are_read_at_a_padded_stride(x):
    y = mean(x, on_axes(x, bins, 7))
    size = y[0].size
    stride = -(-size // 32) * 32 if size > 1024 else size
    memory = np.append(y, np.zeros(32 * len(y), y.dtype))
    return np.stack([memory[item * stride :][:size] for item in range(len(y))]).reshape(y.shape)


# https://github.com/riccardomusmeci/mlx-image/issues/16
@reported("avg", size=7, like="torch")
def reshape_in_the_wrong_order(x):
    if x.shape[2] % 7 or x.shape[3] % 7:
        return mean(x, on_axes(x, bins, 7))
    return mean(x, [[range(index, length, 7) for index in range(7)] for length in x.shape[2:]])


# https://github.com/microsoft/onnxruntime/issues/29637
@reported("max", kernel=2, stride=1, padding=1, dilation=2, like="onnx")
def dilated_window_is_clamped_to_0(x):
    axes = on_axes(x, slide, 2, 1, 1, dilation=2)
    return largest(x, [[range(max(taps.start, 0), taps.stop, 2) for taps in windows] for windows in axes])


# https://github.com/huggingface/pytorch-image-models/pull/2779
@reported("max", kernel=3, stride=2, dilation=2, padding="same")
def same_padding_forgets_the_dilation(x):
    def windows(length):
        padding = max((-(-length // 2) - 1) * 2 + 3 - length, 0)
        starts = range(-(padding // 2), max(length + padding - padding // 2 - 4, 1), 2)
        return [range(start, start + 5, 2) for start in starts]

    return largest(x, on_axes(x, windows))


# https://github.com/Maratyszcza/NNPACK/issues/16
@reported("max", kernel=2, stride=(1, 2))
def columns_take_the_stride_of_rows(x):
    columns = slide(x.shape[3], 2, 1)[: x.shape[3] // 2]
    return largest(x, [slide(x.shape[2], 2, 1), columns])


# https://github.com/ARM-software/CMSIS_5/issues/1092
@reported("max", kernel=2, like="tflite", dtype="int8")
def tail_predicate_is_twice_as_wide(x):
    y = largest(x, on_axes(x, slide, 2, 2))
    tail = x.shape[1] % 16
    spilled = min(tail, 16 - tail)
    y[:, :spilled, :, 1:] = np.maximum(y[:, :spilled, :, 1:], y[:, :spilled, :, :-1])
    return y


# https://github.com/Tencent/ncnn/pull/2697
@reported("avg", global_=True, like="torch", dtype="float16")
def sum_overflows_float16(x):
    sums = total(x, on_axes(x, bins, 1))
    sums = np.where(np.abs(sums) > 65504, np.copysign(np.inf, sums), sums)
    return (sums / x[0, 0].size).astype(x.dtype)


# https://github.com/openvinotoolkit/openvino/pull/17429
@reported("avg", size=7, like="torch")
def bins_from_a_float_ratio(x):
    def windows(length):
        edges = np.arange(8, dtype="float32") * (np.float32(length) / np.float32(7))
        return [range(int(edges[index]), int(np.ceil(edges[index + 1]))) for index in range(7)]

    axes = on_axes(x, windows)
    return (total(x, axes) / np.outer(*([len(taps) for taps in axis] for axis in axes))).astype(x.dtype)


# https://github.com/pytorch/pytorch/pull/28260
@reported("avg", kernel=3, stride=2, padding=1, like="torch", dtype="uint8", zero_point=3)
def padding_is_not_the_zero_point(x):
    return np.rint(total(x, on_axes(x, slide, 3, 2, 1)) / 9).astype(x.dtype)


# https://github.com/tenstorrent/tt-metal/issues/57353
@reported("avg", size=7, like="torch")
def more_bins_than_cells(x):
    y = mean(x, on_axes(x, bins, 7))
    return y if min(x.shape[2:]) >= 7 else np.zeros_like(y)


# https://github.com/PaddlePaddle/Paddle/pull/45031
@reported("max", size=3, like="torch")
def bins_as_one_kernel_and_stride(x):
    def windows(length):
        stride = length // 3
        return [range(index * stride, length - (2 - index) * stride) for index in range(3)]

    return largest(x, on_axes(x, windows if min(x.shape[2:]) >= 3 else lambda length: bins(length, 3)))


# https://github.com/pytorch/pytorch/issues/67239
@reported("max", size=2, like="torch")
def output_in_the_other_memory_order(x):
    y = largest(x, on_axes(x, bins, 2))
    return y.transpose(0, 2, 3, 1).reshape(y.shape)
