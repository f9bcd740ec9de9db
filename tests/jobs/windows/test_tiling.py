"""Tiles, memory, and Zarr."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from PIL import Image

import poolcli
from poolcli.formats import contiguous
from poolcli.formats.tiff import flavours
from poolcli.formats.tiff.pages import Page
from poolcli.jobs.windows import tiling

from strategies import assert_close, random_case, randoms
from support import answer, assert_same, blocks, noise, pooled, refuse, run, succeed


def save_somehow(random, x, layout):
    kind = random.choice(
        ["npy", "npy", "fortran", "zarr", *["tif"] * 3 * (layout in ("HW", "HWC", "DHW") and x.dtype != bool)]
    )
    if kind == "zarr":
        zarr.create_array("a.zarr", data=x, chunks=[random.randint(4, 9) for _ in x.shape], overwrite=True)
    elif kind == "tif" and x.shape[-1] > 1 and x.shape[0] > 1:
        storage = random.choice([{}, {"tile": (16, 16)}, {"rowsperstrip": 3, "compression": "zlib"}])
        tifffile.imwrite(
            "a.tif", x, photometric="minisblack", planarconfig="contig" if "C" in layout else None, **storage
        )
    else:
        np.save("a.npy", np.asfortranarray(x) if kind == "fortran" else x)
        return "a.npy"
    return f"a.{kind}"


@given(randoms)
def test_tiled_results_equal_whole_ones(engine, monkeypatch, random):
    monkeypatch.setattr(tiling, "TILE_BYTES", random.choice([32, 128, 1024]))
    monkeypatch.setattr(contiguous, "_CALL_BYTES", random.choice([1, 32]))
    case = random_case(random)
    layout, indexed = case.options["layout"], case.op in ("max", "min")
    case.options["out_layout"] = "".join(random.sample(layout, len(layout)))
    name = save_somehow(random, case.x, layout)
    done = run(f"{case.op} {name} -j 2 -f -o out.npy {'--indices where.npy' * indexed}", *case.flags())
    try:
        want = poolcli.pool(case.x, case.op, return_indices=indexed, **case.options)
    except poolcli.PoolError:
        assert done.status == 1
        return
    assert done.status == 0, done.err
    assert_close(np.load("out.npy"), want[0] if indexed else want, case)
    if indexed:
        assert_same(np.load("where.npy"), want[1])


def test_a_turned_tiff_in_tiles_to_a_tiled_tiff(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_BYTES", 20_000)
    monkeypatch.setattr("poolcli.formats.writing._LARGEST_HELD", 1)
    monkeypatch.setattr(flavours, "_LARGEST_PAGE", 1)
    x = noise((600, 530, 3), "uint16")
    tifffile.imwrite("a.tif", x, tile=(64, 64), extratags=[(274, "H", 1, 6)])
    succeed("max a.tif -k 2 -o out.tif")
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.pages[0].is_tiled
        assert_same(tiff.asarray(), blocks(np.rot90(x, -1)).max((1, 3)))


PEAK = """
import re, sys
from poolcli.cli.app import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def peak_megabytes(line):
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    words = f"{line} -q -j 2 -o out.npy".split()
    return int(subprocess.run([sys.executable, "-c", PEAK, *words], capture_output=True, check=True).stdout) / 1000


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "call",
    [
        "avg -k 4",
        "max --global --indices where.npy",
        "median -k 2 -s 8",
        "roi --box 9,9,50,50 --box 9000,9000,9050,9050 --size 7",
    ],
)
def test_memory_does_not_follow_the_input(call, order):
    np.lib.format.open_memmap(
        "a.npy", "w+", np.float32, (12_000, 12_000), fortran_order=order == "F"
    )  # 576 MB of holes.
    assert peak_megabytes(f"{call} a.npy") < 200


def test_a_window_that_cannot_be_split_obeys_the_budget():
    np.save("a.npy", x := noise((1000, 1000), "float32"))
    refuse("median a.npy --global --max-memory 2MB", "cannot be split", "--max-memory")
    assert pooled("median a.npy --global").item() == np.median(x)
    assert pooled("max a.npy --global --max-memory 2MB").item() == x.max()


def test_the_budget_bounds_a_parallel_batch(monkeypatch):
    Path("in").mkdir()
    for number in range(6):
        Image.fromarray(noise((600, 600))).save(f"in/{number}.png")
    running, most, pair = set(), [], threading.Barrier(2)

    def watched(work, *arguments, run=tiling.TileWork.run):
        running.add(id(work))
        most.append(len(running))
        try:
            pair.wait(0.2)
        except threading.BrokenBarrierError:
            pair.reset()
        running.remove(id(work))
        return run(work, *arguments)

    monkeypatch.setattr(tiling.TileWork, "run", watched)
    succeed("max in -k 2 -j 4 --max-memory 1MB -o tight")
    assert max(most) == 1
    succeed("max in -k 2 -j 4 -o roomy")
    assert max(most) > 1


def test_roi_reads_only_what_its_boxes_cover():
    x = noise((2048, 2048))
    zarr.create_array("a.zarr", data=x, chunks=(256, 256))
    Path("a.zarr/c/4/4").write_bytes(b"damaged")
    got = pooled("roi a.zarr --box 10,10,18,18 --box 2000,2000,2008,2008 --size 8 --aligned")
    assert_same(got, np.stack([x[10:18, 10:18], x[2000:2008, 2000:2008]]))
    refuse("max a.zarr -k 2 -o out.zarr", "damaged")


@pytest.mark.parametrize(
    "storage", [{"zarr_format": 2}, {"zarr_format": 3}, {"shards": (4, 32, 32)}], ids=["v2", "v3", "shards"]
)
def test_zarr_in_and_out(monkeypatch, storage):
    monkeypatch.setattr(tiling, "TILE_BYTES", 512)
    x, old = noise((9, 70, 90), "uint16"), storage.get("zarr_format") == 2
    names = {"attributes": {"_ARRAY_DIMENSIONS": ["z", "y", "x"]}} if old else {"dimension_names": ["z", "y", "x"]}
    zarr.create_array("a.zarr", data=x, chunks=(2, 8, 8), **names, **storage)
    for _ in range(2):
        assert answer("max a.zarr -k 2 -j 4 --out-layout ZXY -o out.zarr")["layout"] == "ZYX"
    result = zarr.open_array("out.zarr", mode="r")
    assert_same(result[...], x.reshape(9, 35, 2, 45, 2).max((2, 4)).transpose(0, 2, 1))
    assert (result.metadata.zarr_format == 2, result.shards is not None) == (old, "shards" in storage)
    assert list(result.attrs["_ARRAY_DIMENSIONS"] if old else result.metadata.dimension_names) == ["z", "x", "y"]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["a.zarr", "a.zarr/s0"])
def test_ome_zarr_scale_stays_true(version, name):
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx")]
    moves = [{"type": "scale", "scale": [1, 0.5, 0.25]}, {"type": "translation", "translation": [0, 10, 20]}]
    described = {"multiscales": [{"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": moves}]}]}
    group = zarr.create_group(
        "a.zarr", zarr_format=version, attributes={"ome": described} if version == 3 else described
    )
    group.create_array("s0", data=noise((2, 8, 8)))
    succeed(f"avg {name} -k 4x2 -o out.zarr")
    result = zarr.open_group("out.zarr", mode="r")
    (entry,) = result.attrs.get("ome", result.attrs)["multiscales"]
    assert entry["axes"] == axes
    scale, translation = entry["datasets"][0]["coordinateTransformations"]
    # Positions are those of cell centres: the mean of 10, 10.5, 11 and 11.5, and of 20 and 20.25.
    assert (scale["scale"], translation["translation"]) == ([1, 2, 0.5], [0, 10.75, 20.125])
    assert result[entry["datasets"][0]["path"]].shape == (2, 2, 4)


def test_stores_with_other_data_are_safe():
    group = zarr.create_group("group.zarr")
    group.create_array("raw", data=noise((4, 4)))
    group.create_array("mask", data=noise((4, 4), seed=1))
    refuse("max group.zarr -k 2", "--key", "mask, raw")
    assert_same(pooled("max group.zarr -k 1 --key raw"), noise((4, 4)))
    refuse("max group.zarr/raw -k 2 -o group.zarr", "not replaced", status=2)
    refuse("max group.zarr --key raw -k 2 -o group.zarr/small.zarr", "never replaced", status=2)
    refuse("max typo.zarr -k 2", "no such file")
    shutil.copytree("group.zarr/raw", "mine.zarr")
    Path("mine.zarr/notes.txt").write_text("mine")
    refuse("max result.npy -k 2 -o mine.zarr", "not replaced", status=2)


def test_a_missing_extra_is_named(monkeypatch):
    np.save("a.npy", noise((4, 4)))
    succeed("max a.npy -k 2 -o a.zarr")
    monkeypatch.setitem(sys.modules, "zarr", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    refuse("max a.zarr -k 2", "pip install zarr")
    refuse("max a.npy -k 2 --cluster local", "pip install dask distributed", status=2)


@pytest.mark.parametrize("call", ["max", "avg", "lp --dtype float32", "median"])
def test_one_window_over_a_whole_photograph(call):
    Image.fromarray(np.tile(noise((30, 40, 3)), (100, 100, 1))).save("a.bmp")
    assert peak_megabytes(f"{call} a.bmp --global") < 300


@pytest.mark.parametrize("call", ["median --global --axes Z", "max -k 2 --indices at.zarr"])
def test_chunks_of_a_result_that_no_tile_can_own(call):
    np.save("x.npy", noise((20, 300, 300), "uint16"))
    for name, budget in (("want", "1G"), ("got", "300k")):
        succeed(f"{call.replace('at', 'at_' + name)} x.npy --layout ZYX --max-memory {budget} -o {name}.zarr")
    for want in Path().glob("*want.zarr"):
        assert_same(zarr.open(want.name.replace("want", "got"))[:], zarr.open(want)[:])


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        "roi x.tif --boxes b.csv --size 4",
        "pyramid x.tif --max-memory 2M --chunks 64",
        "median x.tif -k 3 --max-memory 2M",
    ],
)
def test_one_strip_is_not_decoded_again_and_again(monkeypatch, call, has_mask):
    x, decoded, decode = noise((900, 900), "uint8"), [], Page._segment
    Path("b.csv").write_text("x1,y1,x2,y2\n" + "".join(f"{at},{at},{at + 9},{at + 9}\n" for at in range(0, 880, 40)))
    monkeypatch.setattr("poolcli.engine.roi._CHEAP_READ", 1)
    monkeypatch.setattr(Page, "_segment", lambda *given: decoded.append(1) or decode(*given))
    for name, rows in (("want", 1), ("got", 900)):
        with tifffile.TiffWriter("x.tif") as file:
            file.write(x, compression="zlib", rowsperstrip=rows, metadata=None)
            if has_mask:
                file.write(x > 40, photometric="mask", subfiletype=4, metadata=None)
        decoded.clear()
        succeed(f"{call} -j 1 -o {name}.tif")
    assert len(decoded) <= 2 * (1 + has_mask)
    for want in Path().glob("want*.tif"):
        assert_same(tifffile.imread(want.name.replace("want", "got")), tifffile.imread(want))
