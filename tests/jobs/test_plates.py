"""Plates and collections, shards, lossy tiles and contrast limits."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from ome_zarr import format, writer
from ome_zarr_models import open_ome_zarr
from PIL import Image

from support import (
    ROOT,
    answer,
    assert_same,
    blocks,
    files,
    noise,
    program,
    refuse,
    save_raster,
    succeed,
    valid_ome_tiff,
)

FIELDS = ("A/1/0", "A/1/1", "B/2/0", "B/2/1")


def save_image(group, seed, kind):
    space = {"coordinateTransformations": [{"type": "scale", "scale": [1, 0.5, 0.5]}], "path": "0"}
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space"} for name in "yx")]
    layout = {"dimension_names": list("cyx")} if kind.zarr_format == 3 else {}
    group.create_array("0", data=noise((2, 8, 8), "uint16", seed), **layout)
    writer.write_multiscales_metadata(group, [space], kind, axes)
    return group


def save_plate(kind):
    root = zarr.open_group("x.zarr", mode="w", zarr_format=kind.zarr_format)
    writer.write_plate_metadata(root, ["A", "B"], ["1", "2"], ["A/1", "B/2"], kind, name="screen")
    for seed, key in enumerate(FIELDS):
        well = root.require_group(key[0]).require_group(key[2])
        writer.write_well_metadata(well, ["0", "1"], kind)
        save_image(well.require_group(key[4]), seed, kind)
    np.save("cells.npy", np.repeat([[1, 1, 1, 9] * 2], 8, 0).astype("uint8"))
    succeed(f"pyramid x.zarr --key A/1/1 --labels cells.npy --levels 1 --zarr-format {kind.zarr_format} -o one.zarr")
    shutil.copytree("one.zarr/labels", "x.zarr/A/1/1/labels")


@pytest.mark.parametrize("kind", [format.FormatV04(), format.FormatV05()], ids=["0.4", "0.5"])
@pytest.mark.parametrize("call", ["max -k 4", "max -k 4 --shards 2", "pyramid --op max -k 4 --levels 2"])
def test_a_plate_gives_a_plate(kind, call):
    save_plate(kind)
    for _ in range(2):
        record = answer(f"{call} x.zarr -o y.zarr --preview p.png")
    root, level = zarr.open_group("y.zarr", mode="r"), int("pyramid" in call)
    assert type(open_ome_zarr(root)).__name__ == "HCS"
    assert ["labels/cells" in warning for warning in record["warnings"]] == [True]  # The label 9 is outvoted.
    assert set(FIELDS) <= {member["key"] for member in record["members"]}
    for seed, key in enumerate(FIELDS):
        assert_same(
            root[f"{key}/{level}"][...], noise((2, 8, 8), "uint16", seed).reshape(2, 2, 4, 2, 4).max(axis=(2, 4))
        )
        assert type(open_ome_zarr(root[key])).__name__ == "Image"
    assert root[f"A/1/1/labels/cells/{level}"][...].tolist() == [[1, 1], [1, 1]]
    Path("y.zarr/A/notes.txt").write_text("mine")
    refuse(f"{call} x.zarr -o y.zarr", "notes.txt", status=2)


def test_one_bad_field_leaves_no_plate():
    save_plate(format.FormatV05())
    Path("x.zarr/B/2/1/0/c/0/0/0").write_bytes(b"junk")
    refuse("max x.zarr -k 2 -o y.zarr", "B/2/1", "damaged")
    shutil.rmtree("x.zarr/B/2/1")
    refuse("max x.zarr -k 2 -o y.zarr", "B/2/1, which is missing")


def test_a_collection_of_bioformats2raw():
    root = zarr.open_group("x.zarr", mode="w", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    root.create_group("OME", attributes={"series": ["0", "1"]})
    Path("x.zarr/OME/METADATA.ome.xml").write_text("<OME/>")
    for seed in range(2):
        save_image(root.create_group(str(seed)), seed, format.FormatV04())
    assert "METADATA.ome.xml" in succeed("avg x.zarr -k 2 -o y.zarr").err
    made = zarr.open_group("y.zarr", mode="r")
    assert (made.attrs["bioformats2raw.layout"], made["OME"].attrs["series"], made["1/0"].shape) == (
        3,
        ["0", "1"],
        (2, 4, 4),
    )


@pytest.mark.parametrize(
    ("flags", "want"), [("", (128, 128)), ("--shards 256", (256, 256)), ("--chunks 32 --shards 64", (64, 64))]
)
def test_shards_are_kept_or_asked_for(flags, want):
    values = noise((512, 500), "uint16")
    zarr.create_array("x.zarr", data=values, chunks=(16, 16), shards=(128, 128), dimension_names=["y", "x"])
    succeed(f"pyramid x.zarr --op max --levels 2 {flags} -o y.zarr")
    made = zarr.open_group("y.zarr", mode="r")
    assert made["0"].shards == want and made["1"].shards and len(files("y.zarr")) < 110
    assert_same(made["1"][...], blocks(values).max(axis=(1, 3)))
    refuse("max x.zarr -k 2 --chunks 48 --shards 64 -o z.zarr", "multiple of --chunks")
    refuse("max x.zarr -k 2 --shards 64 -o z.tif", "--shards is for Zarr")


@pytest.mark.parametrize("call", ["pyramid", "max -k 1", "max -k 1 --chunks 50 --max-memory 200kB"])
def test_a_channel_gets_contrast_limits_that_suit_it(call):
    values = np.stack([100 + noise((300, 300)) // 4, noise((300, 300)) * np.uint16(10)])
    values[0, 0, 0] = 65535
    np.save("x.npy", values)
    succeed(f"{call} x.npy --layout CHW -o y.ome.zarr")
    first, second = (
        own["window"]
        for own in json.loads(Path("y.ome.zarr/zarr.json").read_text())["attributes"]["ome"]["omero"]["channels"]
    )
    assert (first["start"], first["end"], second["end"]) == (100, 163, 2550)
    assert "contrast" not in succeed("max y.ome.zarr -k 2 -o z.npy").err


@pytest.mark.parametrize("codec", ["jpeg", "webp"])
@pytest.mark.parametrize("call", ["pyramid --levels 2 --chunks 128", "max -k 1"])
def test_gdal_reads_lossy_tiles(codec, call):
    photo = np.asarray(Image.open(ROOT / "samples/photos/cat.png"))
    save_raster("x.tif", photo.transpose(2, 0, 1), photometric="rgb")
    assert "changes the values" in succeed(f"{call} x.tif --compress {codec} --quality 90 -o y.tif").err
    program("gdal_translate y.tif by_gdal.tif")
    with rasterio.open("y.tif") as raster:
        for got in (raster.read().transpose(1, 2, 0), tifffile.imread("by_gdal.tif"), tifffile.imread("y.tif")):
            assert np.abs(got - photo.astype(int)).mean() < 3
    assert Path("y.tif").stat().st_size < photo.nbytes / 5
    refuse(f"sum x.tif -k 2 --compress {codec} -o sums.tif", "uint8")


def test_an_aperio_slide_has_a_pixel_size():
    with tifffile.TiffWriter("x.svs") as file:
        for step, tile in ((1, (16, 16)), (4, None)):
            said = "Aperio Image Library v12.0.15\r\n64x64 JPEG/RGB Q=70|AppMag = 20|MPP = 0.4990"
            file.write(
                noise((64, 64, 3))[::step, ::step], tile=tile, description=said, metadata=None, compression="jpeg"
            )
    succeed("avg x.svs -k 2 -o y.ome.tif")
    assert valid_ome_tiff("y.ome.tif")[0].physical_size_x == 0.998
