from functools import partial

import numpy as np
import pytest
from hypothesis import given

import poolcli

import reference
from strategies import DTYPES, awkward_storage, randoms
from support import assert_same, noise


def random_call(random, dtype):
    shape = (random.randint(1, 2), random.choice([1, 3, 8, 17, 40]), random.randint(1, 9), random.randint(1, 9))
    # With eighths and these sizes, no sample lies within rounding error of an edge.
    boxes = [[random.randrange(shape[0]), *(random.randint(-24, 96) / 8 + 1 / 64 for _ in range(4))] for _ in range(3)]
    size = (random.choice([1, 2, 4]), random.choice([1, 2]))
    return noise(shape, dtype, random.getrandbits(32)), boxes, size, random.choice([1, 0.5])


def in_either_layout(random, function, x, *arguments, **options):
    if random.random() < 0.5:
        return function(awkward_storage(random, x), *arguments, layout="NCHW", **options)
    x = awkward_storage(random, np.ascontiguousarray(x.transpose(0, 2, 3, 1)))
    return function(x, *arguments, layout="NHWC", **options).transpose(0, 3, 1, 2)


@given(randoms)
def test_align_matches_reference(engine, random):
    dtype = random.choice(["float32", "float64", "float16", "uint8", "int16", "uint16"])
    x, boxes, size, scale = random_call(random, dtype)
    ratio, aligned, reduce = (
        random.choice([0, 0, 1, 2, 3]),
        random.random() < 0.5,
        random.choice(["avg", "max", "term"]),
    )
    options = {"reduce": "max", "like": "onnx"} if reduce == "term" else {"reduce": reduce}
    got = in_either_layout(
        random, poolcli.roi_align, x, boxes, size, spatial_scale=scale, sampling_ratio=ratio, aligned=aligned, **options
    )
    assert got.dtype == dtype
    tolerance = {"float32": 2e-5, "float64": 1e-12, "float16": 2e-3}.get(dtype, 0.500001)
    np.testing.assert_allclose(
        got, reference.roi_align(x, boxes, size, scale, ratio, aligned, reduce), atol=tolerance, rtol=0
    )


@given(randoms)
def test_many_planes_give_what_each_gives_alone(engine, random):
    shape = 1, random.choice([4, 9, 18, 35]), random.randint(1, 9), random.randint(1, 9)
    x = noise(shape, random.choice(["float32", "float64", "uint8", "uint16"]), random.getrandbits(32))
    boxes, size = [[0, 0, shape[3], shape[2]], [0.5, 0.2, 5, 3]] * 8, (random.randint(1, 4), random.randint(1, 4))
    function = random.choice([poolcli.roi_pool, partial(poolcli.roi_align, aligned=True)])
    alone = [function(x[:, [channel]], boxes, size, layout="NCHW") for channel in range(shape[1])]
    np.testing.assert_allclose(
        function(awkward_storage(random, x), boxes, size, layout="NCHW"), np.hstack(alone), atol=1e-6
    )


@given(randoms)
def test_pool_matches_reference(engine, random):
    x, boxes, size, scale = random_call(random, random.choice(DTYPES))
    got = in_either_layout(random, poolcli.roi_pool, x, boxes, size, spatial_scale=scale)
    assert_same(got, reference.roi_pool(x, boxes, size, scale))


def test_many_boxes_on_threads(engine):
    x, corners = noise((1, 40, 12, 12), "float32"), np.random.default_rng(0).uniform(0, 6, (30, 4))
    boxes = np.column_stack([np.zeros(30), corners[:, :2], corners[:, :2] + corners[:, 2:]])
    want = reference.roi_align(x, boxes, (2, 2), 1, 2, True, "avg")
    for layout, array in (("NCHW", x), ("NHWC", x.transpose(0, 2, 3, 1).copy())):
        got = poolcli.roi_align(
            array, boxes, 2, sampling_ratio=2, aligned=True, layout=layout, out_layout="NCHW", jobs=3
        )
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_other_axes_are_channels(engine):
    x = noise((2, 3, 6, 7), "uint16")
    assert_same(poolcli.roi_align(x, [[1, 2, 5, 4]], (2, 4), aligned=True, layout="TZYX"), x[None, :, :, 2:4, 1:5])


def test_nodata_is_left_out(engine):
    x, boxes = np.array([[10, -9, -9, -9], [30, -9, -9, -9]], np.int16), [[0, 0, 4, 2]]
    assert poolcli.roi_align(x, boxes, (1, 2), aligned=True, nodata=-9).tolist() == [[[20, -9]]]
    assert poolcli.roi_pool(-x, [[0, 0, 3, 1]], (1, 2), nodata=9).tolist() == [[[-10, 9]]]


def test_alpha_weights_the_colours(engine):
    x = np.array([[[200, 0, 0, 30], [0, 100, 0, 10]]], np.uint8)
    got = poolcli.roi_align(x, [[0, 0, 2, 1]], 1, aligned=True, layout="HWC", alpha="weight")
    assert got.tolist() == [[[[150, 25, 0, 20]]]]


def test_nan_in_roi_pool(engine):
    x = np.array([[np.nan, 2]], np.float32)
    assert np.isnan(poolcli.roi_pool(x, [[0, 0, 1, 0]], 1)).all()
    assert poolcli.roi_pool(x, [[0, 0, 1, 0]], 1, like="torch").item() == 2


def test_no_boxes():
    assert poolcli.roi_align(noise((2, 3, 8, 8)), [], 2, layout="NCHW").shape == (0, 3, 2, 2)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([0, 0, 0, np.nan, 1], "row 2 has a coordinate that is not finite"),
        ([2, 0, 0, 1, 1], "row 2 has the batch index 2"),
        ([1.5, 0, 0, 1, 1], "row 2 has the batch index 1.5"),
        ([0.5, 0, 0, 1, 1], 'confidence(.|\n)*columns="label,score,x1,y1,x2,y2"'),
        ([0, 0, 0, 1e9, 1e9], "row 2 needs too many samples"),
        ([0, 0, 0, 1e300, 1], "row 2 needs too many samples"),
    ],
)
def test_bad_boxes_are_named(box, message):
    with pytest.raises(poolcli.PoolError, match=message):
        poolcli.roi_align(noise((2, 1, 8, 8), "float32"), [[0, 0, 0, 1, 1], box], 2, layout="NCHW")


def test_a_batch_needs_batch_indices():
    with pytest.raises(poolcli.PoolError, match="batch index"):
        poolcli.roi_align(noise((2, 1, 8, 8)), [[0, 0, 1, 1]], 2, layout="NCHW")
