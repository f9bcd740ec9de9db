"""GDAL decides what a raster means, reads its other formats for us, and is kept from going online."""

import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from support import (
    IS_WINDOWS,
    answer,
    assert_same,
    blocks,
    files,
    noise,
    pooled,
    program,
    read,
    refuse,
    save_raster,
    succeed,
)

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
WORLD = "10\n0\n0\n-10\n500005\n3999995\n"
UTM = [(33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)), (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633))]
PLACE = [(33550, "d", 3, (10, 10, 0)), *UTM]


def assert_same_place(before, after):
    with rasterio.open(before) as one, rasterio.open(after) as other:
        assert one.crs == other.crs
        np.testing.assert_allclose(one.bounds, other.bounds)


def vrt(source, band="", kind=""):
    named = f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename></SimpleSource>'
    body = f'<VRTRasterBand dataType="Byte" band="1" {kind}>{band}{named}</VRTRasterBand>'
    return f'<VRTDataset rasterXSize="4" rasterYSize="4">{body}</VRTDataset>'


@pytest.mark.parametrize(
    "tags",
    [
        [(33550, "d", 3, (10, -10, 0)), *UTM],
        [PLACE[0], (33922, "d", 12, (0, 0, 0, 5e5, 4e6, 0, 8, 8, 0, 500080, 3999920, 0)), UTM[1]],
        [*PLACE, (274, "H", 1, 6)],
        [*PLACE[:2], (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 2, 3072, 0, 1, 32633))],
    ],
)
@pytest.mark.parametrize("order", "<>")
def test_a_result_lies_where_gdal_shows_its_input(tags, order):
    tifffile.imwrite("x.tif", values := noise((8, 12)), extratags=tags, byteorder=order)
    succeed("max x.tif -k 2 -o y.tif")
    assert_same_place("x.tif", "y.tif")
    assert_same(tifffile.imread("y.tif"), blocks(values).max((1, 3)))


@pytest.mark.parametrize(
    ("name", "world"), [("X.TIF", "X.TFW"), ("x.png", "x.pgw"), ("x.jpg", "x.wld"), ("x.avif", "x.wld")]
)
def test_world_files_are_read(name, world):
    Image.fromarray(noise((8, 12, 3))).save(name)
    Path(world).write_text(WORLD)
    assert not succeed(f"max {name} -k 2 -o y.tif").err
    with rasterio.open("y.tif") as raster:
        assert raster.transform.to_gdal() == (500000, 20, 0, 4000000, 0, -20)


@pytest.mark.parametrize(
    "name", ["a!b#d e猫.tif", *([] if IS_WINDOWS else ["a!b?c#d e.tif", "zip:x.tif", os.fsdecode(b"caf\xe9.tif")])]
)
@pytest.mark.parametrize("compression", ["zlib", "png"])
def test_files_that_gdal_cannot_open_keep_their_meaning(name, compression):
    tifffile.imwrite(
        name, np.uint8([[9, 2], [4, 9]]), compression=compression, extratags=[*PLACE, (42113, "s", 0, "9")]
    )
    succeed("avg -k 2 -q -o y.tif", name)
    with rasterio.open("y.tif") as raster:
        assert (raster.read().item(), raster.nodata, raster.crs, raster.res) == (3, 9, "EPSG:32633", (20, 20))


@pytest.mark.parametrize("crs", ["EPSG:32633+5773", "+proj=eqearth +lon_0=11", "ESRI:54009", "EPSG:2263", "EPSG:4326"])
@pytest.mark.parametrize("command", ["avg -k 2", "pyramid --levels 2"])
def test_any_coordinate_system_is_carried(crs, command):
    with rasterio.open("x.tif", "w", "GTiff", 4, 4, 1, crs, rasterio.Affine(2, 0, 8, 0, -2, 9), "int16") as raster:
        raster.scales, raster.offsets = [0.5], [100]
    succeed(f"{command} x.tif -o y.tif")
    assert_same_place("x.tif", "y.tif")
    with rasterio.open("y.tif") as raster:
        assert (raster.scales, raster.offsets) == ((0.5,), (100,))


@pytest.mark.parametrize(
    "options", [{}, {"profile": "baseline", "rpb": "yes"}, {"profile": "baseline", "rpctxt": "yes"}]
)
def test_a_camera_model_follows_the_pooling(options):
    one = [1.0] + [0.0] * 19
    camera = RPC(0, 100, 45, 0.1, one, [0, 0.1, -1] + [0] * 17, 20, 20, 7, 0.1, one, [0, 1, 0.2] + [0] * 17, 30, 30)
    with rasterio.open("x.tif", "w", "GTiff", 60, 40, 1, dtype="uint8", rpcs=camera, **options):
        pass
    assert not succeed("avg x.tif -k 2x4 -o y.tif").err
    with rasterio.open("y.tif") as raster, RPCTransformer(raster.rpcs) as after, RPCTransformer(camera) as before:
        rows_and_columns = [model.rowcol(7.03, 45.02, op=float) for model in (before, after)]
    np.testing.assert_allclose(np.divide(*rows_and_columns), [2, 4])


def test_a_mask_outranks_nodata():
    save_raster("x.tif", np.uint8([[0, 100], [9, 9]]), np.array([[1, 1], [0, 0]], bool), nodata=0)
    assert "nodata value 0 is an ordinary value" in succeed("avg x.tif -k 2 -o y.tif").err
    assert tifffile.imread("y.tif").item() == 50


@pytest.mark.parametrize("nodata", [2**63 - 1, -(2**63) + 1])
def test_a_nodata_of_64_bits_is_exact(nodata):
    values = np.int64([[nodata, nodata - 1]])
    tifffile.imwrite("x.tif", values, extratags=[(42113, "s", 0, str(nodata))])
    assert pooled("count x.tif -k 1").tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("driver", "name", "dtype", "bands"),
    [
        ("VRT", "x.vrt", "int16", 3),
        ("JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100", "x.jp2", "uint16", 3),
        ("ENVI", "x.dat", "float32", 5),
        ("ENVI -co INTERLEAVE=BIL", "x", "int16", 2),
        ("EHdr", "x.bil", "int16", 1),
        ("HFA", "x.img", "uint8", 1),
    ],
)
def test_other_rasters_are_read_through_gdal(driver, name, dtype, bands):
    values = noise((bands, 70, 90)).astype(dtype)
    save_raster("a.tif", values, nodata=7)
    Path("in").mkdir()
    program(f"gdal_translate -q -of {driver} a.tif in/{name}")
    succeed("max in -k 2 --max-memory 200kB -o out/")
    (result,) = Path("out").iterdir()
    assert_same_place("a.tif", result)
    with rasterio.open(result) as raster:
        want = np.ma.masked_equal(values, 7).reshape(bands, 35, 2, 45, 2).max((2, 4))
        assert raster.read(masked=True).tolist() == want.tolist()
    if "ENVI" in driver or "JP2" in driver:
        os.truncate(f"in/{name}", Path("in", name).stat().st_size // 2)
        refuse(f"max in/{name} -k 2 -o y.tif", "truncated")


def test_heights_from_the_shuttle():
    values = noise((1201, 1201), "int16")
    values.astype(">i2").tofile("N45E007.hgt")
    assert answer("info N45E007.hgt").items() >= {"nodata": -32768, "crs": "EPSG:4326", "format": "hgt"}.items()
    assert_same(read("N45E007.hgt"), values)


def test_a_mosaic_with_a_palette():
    save_raster("a.tif", np.uint8([[1, 1], [2, 1]]))
    with rasterio.open("a.tif", "r+") as raster:
        raster.write_colormap(1, {1: (0, 100, 0, 255), 2: (0, 0, 200, 255)})
    program("gdalbuildvrt -q x.vrt a.tif")
    assert (pooled("mode x.vrt -k 2").tolist(), pooled("avg x.vrt -k 2 --palette expand").tolist()) == (
        [[1]],
        [[[0, 75, 50]]],
    )


def test_every_file_of_a_mosaic_is_an_input():
    save_raster("tile.tif", noise((4, 4)))
    Path("inner.vrt").write_text(vrt("tile.tif"))
    Path("x.vrt").write_text(vrt("inner.vrt"))
    refuse("avg x.vrt -k 2 -o tile.tif", "is an input", status=2)
    assert "2 files left out" in succeed("avg . -k 2 -o out/").out
    assert files("out") == ["x.tif"]
    Path("tile.tif").unlink()
    refuse("avg x.vrt -k 2 -o y.tif", "tile.tif, which is missing")
    Path("inner.vrt").write_text(vrt("x.vrt"))
    refuse("avg x.vrt -k 2 -o y.tif", "refers to itself")


@pytest.fixture
def server():
    """The address of a server on this machine, which must see no request."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            seen.append(self.raw_requestline)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{own.server_port}"
        own.shutdown()
    assert not seen


def service(address):
    window = (
        "<UpperLeftX>0</UpperLeftX><UpperLeftY>4</UpperLeftY><LowerRightX>4</LowerRightX><LowerRightY>0</LowerRightY>"
    )
    return (
        f'<GDAL_WMS><Service name="WMS"><ServerUrl>{address}/?</ServerUrl><Layers>a</Layers></Service>'
        f"<DataWindow>{window}<SizeX>4</SizeX><SizeY>4</SizeY></DataWindow></GDAL_WMS>"
    )


@pytest.mark.parametrize(
    "source", ["{}/a.tif", "/vsicurl/{}/a.tif", "WMS:{}/?", "/vsizip//vsicurl/{}/a.zip/a.tif", "map.xml"]
)
def test_a_mosaic_never_goes_online(server, source):
    Path("map.xml").write_text(service(server))
    Path("inner.vrt").write_text(vrt(source.format(server)))
    Path("x.vrt").write_text(vrt("inner.vrt"))
    for line in ("avg x.vrt -k 2 -o y.tif", "info inner.vrt"):
        refuse(line, "only local files")


def test_no_service_and_no_sidecar_goes_online(server):
    Path("map.xml").write_text(service(server))
    refuse("avg map.xml -k 2 -o y.tif", "never goes online")
    save_raster("x.tif", noise((4, 4)))
    for name in ("x.tif.msk", "x.tif.ovr"):
        Path(name).write_text(service(server))
        refuse("avg x.tif -k 2 -o y.tif", name)
        Path(name).unlink()
    item = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{server}/a.tif</MDI></Metadata>'
    Path("x.tif.aux.xml").write_text(f"<PAMDataset>{item}</PAMDataset>")
    refuse("avg x.tif -k 2 -o y.tif", "OVERVIEW_FILE")


def test_a_mosaic_runs_no_code(monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    save_raster("a.tif", noise((4, 4)))
    code = "<PixelFunctionCode>def f(*a, **k): open('ran', 'w')</PixelFunctionCode>"
    band = f"<PixelFunctionType>f</PixelFunctionType><PixelFunctionLanguage>Python</PixelFunctionLanguage>{code}"
    Path("x.vrt").write_text(vrt("a.tif", band, 'subClass="VRTDerivedRasterBand"'))
    refuse("avg x.vrt -k 2 -o y.tif", "runs no code")


def test_a_picture_without_neighbours_does_not_import_gdal():
    Image.fromarray(noise((8, 8, 3))).save("x.jpg")
    tifffile.imwrite("x.tif", noise((2, 8, 8)), imagej=True, metadata={"axes": "ZYX", "unit": "um"})
    Path("x.txt").write_text("0 0.5 0.5 0.1 0.1")
    calls = "[poolcli.files.pool(name, 'avg', 2, output='y.tif', overwrite=True) for name in ('x.jpg', 'x.tif')]"
    subprocess.run(
        [sys.executable, "-c", f"import sys, poolcli.files; {calls}; assert 'rasterio' not in sys.modules"], check=True
    )


@pytest.mark.parametrize(
    ("name", "start", "converter"),
    [
        ("a.czi", b"ZISRAWFILE\0", "bfconvert"),
        ("a.nd2", b"\xda\xce\xbe\x0a", "bfconvert"),
        ("a.lif", b"\x70\0\0\0\1\1\0\0\x2a", "bfconvert"),
        ("a.dcm", bytes(128) + b"DICM", "dcm2niix"),
        ("a.heic", b"\0\0\0\x18ftypheic", "heif-convert"),
    ],
)
def test_a_known_format_that_is_not_read_names_its_converter(name, start, converter):
    for path in (name, "unnamed"):
        Path(path).write_bytes(start + bytes(99))
        refuse(f"avg {path} -k 2 -o y.tif", converter)
    refuse("avg . -k 2 -o out/", converter)
