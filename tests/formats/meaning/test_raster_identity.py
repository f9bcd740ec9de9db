"""After `max -k 1`, GDAL sees the same raster. And no change to a header that we parse makes a call fail badly."""

from pathlib import Path

import numpy as np
import rasterio
from hypothesis import given, settings
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from mutation import assert_survives, mutations
from strategies import randoms
from support import answer, noise, program, save_raster

SYSTEMS = ("EPSG:32633", "EPSG:4326", "EPSG:2227", "EPSG:32633+5773", "+proj=laea +lat_0=52 +lon_0=10 +R=6371000")
OF_THE_WRITER = ("TIFFTAG_SOFTWARE", "TIFFTAG_XRESOLUTION", "TIFFTAG_YRESOLUTION", "TIFFTAG_RESOLUTIONUNIT")
PLANETARY_NULL = -3.4028226550889045e38
TEXTS = ("red edge", 'Größe <1> & "2"', "=1+1", "写真")


def as_gdal_sees(path):
    with rasterio.open(path) as raster:
        values = raster.read(masked=True)
        bands = (0, *raster.indexes)
        return {
            "dtype": values.dtype,
            "values": values.filled(0).tobytes(),
            "missing": np.ma.getmaskarray(values).tobytes(),
            "nodata": str(raster.nodatavals),
            "system": raster.crs or raster.gcps[1],
            "transform": np.round(raster.transform, 12).tolist(),
            "points": [(point.row, point.col, point.x, point.y) for point in raster.gcps[0]],
            "scales": (raster.scales, raster.offsets, raster.units),
            "names": raster.descriptions,
            "colours": raster.colorinterp,
            "palette": raster.colormap(1) if raster.colorinterp[0] == ColorInterp.palette else None,
            "items": [
                {name: text for name, text in raster.tags(band).items() if name not in OF_THE_WRITER} for band in bands
            ],
            "imagery": raster.tags(ns="IMAGERY"),
        }


def draw_place(random):
    system = random.choice(SYSTEMS)
    if random.random() < 0.2:
        points = [GroundControlPoint(row, column, 10 + column / 8, 50 - row / 8) for row in (0, 5) for column in (0, 7)]
        return {"crs": system, "gcps": points}
    turn, down = random.choice([0, 0, 0.125]), random.choice([-0.25, -0.25, 0.5])
    return {"crs": system, "transform": rasterio.Affine(0.25, turn, 10.5, turn, down, 45.25)}


def draw_storage(random):
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16} if random.random() < 0.5 else {}
    return {"compress": random.choice(["none", "lzw", "zstd"]), "interleave": random.choice(["pixel", "band"]), **tiles}


def describe(random, raster):
    def some(*choices):
        return [random.choice(choices) for _ in raster.indexes]

    if random.random() < 0.5:
        raster.descriptions = some(*TEXTS)
    if random.random() < 0.4:
        raster.scales, raster.offsets, raster.units = some(0.01, 2.5), some(0, -273.15), some("K", "mm")
    if random.random() < 0.3:
        raster.update_tags(AREA_OR_POINT="Point", TIFFTAG_COPYRIGHT="Nobody", TIFFTAG_IMAGEDESCRIPTION="A scene")
    if random.random() < 0.5:
        raster.update_tags(mission=random.choice(TEXTS))
        raster.update_tags(ns="IMAGERY", CLOUDCOVER="12")
        raster.update_tags(raster.count, wavelength="842")


@settings(max_examples=settings().max_examples // 4)
@given(randoms)
def test_a_geotiff_comes_back_whole(random):
    for leftover in Path().glob("?.tif*"):
        leftover.unlink()
    dtype = random.choice(["uint8", "int8", "uint16", "int16", "int32", "uint32", "float32", "float64"])
    values = noise((random.choice([1, 1, 2, 3, 5]), random.randint(1, 20), random.randint(1, 20)), dtype) // 32
    missing = random.choice(["none", "nodata", "mask"])
    nodata = (
        random.choice([np.nan, -9999.9, 0, PLANETARY_NULL] if dtype[0] == "f" else [0, 3])
        if missing == "nodata"
        else None
    )
    sizes = dict(zip(("count", "height", "width"), values.shape, strict=True))
    options = sizes | draw_place(random) | draw_storage(random)
    with rasterio.open("x.tif", "w", "GTiff", dtype=dtype, nodata=nodata, **options) as raster:
        raster.write(values)
        if missing == "mask":
            raster.write_mask(noise(values.shape[1:], "bool"))
        if (dtype, len(values)) == ("uint8", 1) and random.random() < 0.5:
            raster.write_colormap(1, {code: (code, 30, 200 - code, 255) for code in range(8)})
        else:
            describe(random, raster)
    assert answer("max x.tif -k 1 --palette index -o y.tif")["warnings"] == []
    assert as_gdal_sees("y.tif") == as_gdal_sees("x.tif")


def test_changed_grib_headers():
    for edition in ("grb", "grb2"):
        program(f"cdo -s -O -f {edition} -settaxis,2020-01-01,00:00:00 -topo,r8x4 x.grib")
        assert_survives("x.grib", mutations(Path("x.grib").read_bytes(), range(110), "big"), result="y.tif")


def test_changed_mosaics():
    save_raster("a.tif", noise((8, 8)))
    program("gdalbuildvrt -q x.vrt a.tif")
    sound = Path("x.vrt").read_bytes()
    assert_survives(
        "x.vrt", mutations(sound, range(sound.index(b"<VRTRasterBand"), len(sound)), "text"), result="y.tif"
    )
