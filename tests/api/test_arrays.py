"""What the functions on arrays make of arrays that are not plainly NumPy's."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import xarray

import poolcli

from support import assert_same, noise

X = noise((8, 8, 4), "float32")  # By its shape alone, this is HWC.
BOX = [[1, 1, 6, 3]]
FUNCTIONS = {
    "pool": lambda x, **more: poolcli.pool(x, "median", 2, **more),
    "avg_pool": lambda x, **more: poolcli.avg_pool(x, 2, **more),
    "roi_align": lambda x, **more: poolcli.roi_align(x, BOX, 2, aligned=True, **more),
    "roi_pool": lambda x, **more: poolcli.roi_pool(x, BOX, 2, **more),
    "pyramid": lambda x, **more: poolcli.pyramid(x, levels=3, **more)[2],
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
def test_a_data_array_goes_by_its_dimensions(function):
    got = function(xarray.DataArray(X, dims=("time", "y", "x")))
    assert type(got) is np.ndarray
    assert_same(got, function(X, layout="TYX", nodata=np.nan))


def test_check_and_explain_go_by_dimensions_too():
    data = xarray.DataArray(X, dims=("time", "y", "x"))
    output = data.coarsen(y=2, x=2).max().transpose("x", "time", "y")
    assert poolcli.check(data, output, "max", 2)
    assert "the operation is max" in poolcli.check(data, output, "min", {"x": 2, "y": 2}).causes[0]
    assert poolcli.explain(data, output).matches[0].axes == "YX"


@each_function
def test_bfloat16_stays_bfloat16(function):
    halves = X.astype(ml_dtypes.bfloat16)
    assert_same(function(halves), function(halves.astype(np.float32)).astype(ml_dtypes.bfloat16))


@each_function
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x.view(type("Readings", (np.ma.MaskedArray,), {})), list])
def test_a_mask_is_never_dropped(function, wrap):
    masked = wrap(np.ma.masked_greater(X, 1))
    if isinstance(masked, list):
        with pytest.raises(poolcli.PoolError, match="mask"):
            function(masked)
        return
    expected = function(np.where(X > 1, np.nan, X), nodata=np.nan)
    got = function(masked)
    assert_same(np.ma.getmaskarray(got), np.isnan(expected))
    np.testing.assert_allclose(got.filled(np.nan), expected, 1e-5)


@pytest.mark.parametrize("function", [*FUNCTIONS.values(), lambda x: poolcli.coarsen(x, "max", 2)])
@pytest.mark.parametrize("path", ["a.png", Path("a.png"), ["a.png", "b.png"]], ids=str)
def test_a_path_is_sent_to_the_functions_for_files(function, path):
    with pytest.raises(poolcli.PoolError, match=r"poolcli\.files"):
        function(path)


def test_errors_name_keywords():
    with pytest.raises(poolcli.PoolError, match='try padding="same", or a smaller kernel='):
        poolcli.max_pool(X, 9)
    with pytest.raises(TypeError, match="ceil=True is our word"):
        poolcli.max_pool(X, 2, ceil_mode=True)


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_torch_tensors(dtype):
    import torch

    x = torch.from_numpy(noise((2, 3, 8, 8), "float32")).to(getattr(torch, dtype)).requires_grad_()
    for tensor in (x, x * 2, x.transpose(2, 3), x.to_sparse(), torch.nn.Parameter(x)):
        want = torch.nn.functional.max_pool2d(tensor.to_dense(), 2)
        got = poolcli.max_pool(tensor, 2, like="torch", out=np.empty((2, 3, 4, 4), dtype))
        assert_same(got.astype(np.float32), want.detach().float().numpy())
        assert poolcli.check(tensor, want, "max", 2, like="torch")
    boxes = torch.tensor([[0.0, 1, 1, 5, 5]], requires_grad=True)
    assert poolcli.roi_align(x, boxes, 2, like="torch").dtype.name == dtype
    with pytest.raises(poolcli.PoolError, match="int_repr"):
        poolcli.max_pool(torch.quantize_per_tensor(torch.ones(4, 4), 0.5, 1, torch.quint8), 2)
