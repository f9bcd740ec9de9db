"""What a reader does not understand is named or carried, and ordinary files stay quiet."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tifffile
import xarray
import zarr
from hypothesis import given, settings
from PIL import Image, ImageCms, PngImagePlugin

from poolcli.formats.header import Header
from poolcli.formats.protocol import WriteOptions
from poolcli.formats.tiff.flavours import TiffImage

from strategies import randoms
from support import answer, noise, program, refuse, save_raster, succeed, valid_ome_tiff, valid_ome_zarr

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
PIXELS = noise((8, 8))


def spliced(name, at, extra):
    Image.fromarray(PIXELS).save(name)
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[:at] + extra + data[at:])


def ome_zarr(moves=None, axes=None, version="0.5", entry=(), **attributes):
    axes = axes or {"y": "space", "x": "space"}
    group = zarr.open_group("x.zarr", mode="w")
    group.create_array("0", data=np.ones((4,) * len(axes), "uint16"), dimension_names=list(axes))
    listed = [{"name": name, "type": kind} for name, kind in axes.items()]
    moves = moves or [{"type": "scale", "scale": [0.5] * len(axes)}]
    own = {"coordinateSystems": [{"name": "stage", "axes": listed}]} if version == "0.6" else {"axes": listed}
    own |= {"datasets": [{"path": "0", "coordinateTransformations": moves}], **dict(entry)}
    group.attrs.update({"ome": {"version": version, "multiscales": [own]}, **attributes})


def with_unknown(kind, word, number):
    """Write a file that says something under an unknown name. Gives the file, and what a warning must have."""
    if kind == "tag":
        tifffile.imwrite("x.tif", PIXELS, extratags=[(number, "s", 0, word)])
        return "x.tif", str(number)
    if kind in ("description", "json", "imagej"):
        said = {"description": word} if kind == "description" else {"metadata": {word: 1}, "imagej": kind == "imagej"}
        tifffile.imwrite("x.tif", PIXELS, **said)
    elif kind == "ome":
        tifffile.imwrite("x.tif", PIXELS, ome=True)
        tifffile.tiffcomment("x.tif", tifffile.tiffcomment("x.tif").replace("<Pixels ", f'<Pixels {word}="1" '))
    elif kind in ("sidecar", "domain", "neighbour"):
        save_raster("x.tif", PIXELS)
        inner = (
            f"<{word}>1</{word}>" if kind == "sidecar" else f'<Metadata domain="{word}"><MDI key="a">1</MDI></Metadata>'
        )
        Path(f"x.{word}" if kind == "neighbour" else "x.tif.aux.xml").write_text(f"<PAMDataset>{inner}</PAMDataset>")
    elif kind == "chunk":
        name = word[:2] + word[2:4].upper()
        spliced("x.png", 33, struct.pack(">I4sI", 0, name.encode(), zlib.crc32(name.encode())))
        return "x.png", name
    elif kind == "text":
        (said := PngImagePlugin.PngInfo()).add_text(word, "1 um")
        Image.fromarray(PIXELS).save("x.png", pnginfo=said)
        return "x.png", word
    elif kind == "jpeg":
        spliced("x.jpg", 20, bytes([0xFF, 0xE3 + number % 9, 0, 10]) + word.encode())
        return "x.jpg", f"APP{3 + number % 9}"
    elif kind == "gif":
        spliced("x.gif", -1, b"!\xff\x0b" + word.encode() + b"1.0\0")
        return "x.gif", word
    elif kind == "safetensors":
        safetensors.numpy.save_file({"x": PIXELS}, "x.safetensors", {word: "1"})
        return "x.safetensors", word
    elif kind in ("variable", "dataset"):
        data = xarray.Dataset({"v": (("y", "x"), PIXELS)})
        (data if kind == "dataset" else data.v).attrs[word] = number
        data.to_zarr("x.zarr", mode="w")
        return "x.zarr", word
    else:
        ome_zarr(**{"group": {word: 1}, "image": {"entry": {word: 1}}, "move": {"moves": [{"type": word}]}}[kind])
        return "x.zarr", word
    return "x.tif", word


KINDS = "tag description json imagej ome sidecar domain neighbour chunk text jpeg gif safetensors variable dataset"


@pytest.mark.parametrize("kind", [*KINDS.split(), "group", "image", "move"])
@settings(max_examples=4)
@given(randoms)
def test_unknown_metadata_is_named(kind, random):
    for old in Path().glob("x.*"):
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    name, mark = with_unknown(kind, "".join(random.choices("bcdfghjklmnpq", k=8)), random.randrange(60000, 65000))
    (warning,) = answer(f"max {name} -k 2 -o y.npy")["warnings"]
    assert mark in warning


def test_ordinary_files_are_quiet():
    exif = Image.Exif()
    exif.update({271: "Maker", 272: "Phone", 274: 6, 306: "2024:01:01 10:00:00"})
    Image.fromarray(noise((8, 8, 3))).save("photo.jpg", exif=exif, extra=b"\xff\xe6\0\x06QVGA")
    program("convert photo.jpg photo.png")
    for name in ("photo.txt", "photo.xml", "photo.json", "photo.MOV", "photo.HEIC", "photo.xmp", "photo.tfw"):
        Path(name).write_text("1")
    tifffile.imwrite("stack.tif", noise((2, 8, 8)), imagej=True, metadata={"axes": "ZYX", "spacing": 2, "fps": 5})
    save_raster("map.tif", PIXELS)
    for line in ("gdalinfo -stats map.tif", "gdaladdo -ro map.tif 2", "gdal_translate -of AAIGrid map.tif map.asc"):
        program(line)
    for name in ("photo.jpg", "photo.png", "stack.tif", "map.tif"):
        assert not answer(f"avg {name} -k 2 -o out/ --overwrite")["warnings"]


def scales(path):
    (level,) = valid_ome_zarr(path).images
    return level.scale, level.translation


def test_ome_zarr_of_version_6_and_of_an_unknown_one():
    steps = [{"type": "scale", "scale": [0.25, 0.25]}, {"type": "translation", "translation": [100, 200]}]
    moves = [{"type": "sequence", "transformations": steps, "input": {"path": "0"}, "output": {"name": "stage"}}]
    ome_zarr(moves, version="0.6")
    assert not succeed("avg x.zarr -k 2 -o y.ome.zarr").err
    assert scales("y.ome.zarr") == ({"y": 0.5, "x": 0.5}, {"y": 100.125, "x": 200.125})
    ome_zarr(version="0.9")
    assert "spacing and position in OME-Zarr version 0.9" in succeed("avg x.zarr -k 2 -o y.ome.zarr").err


def test_an_ome_axis_is_known_by_its_type():
    ome_zarr(axes={"when": "time", "stain": "channel", "deep": "space", "down": "space", "along": "space"})
    assert answer("info x.zarr")["layout"] == "TCZYX"


@pytest.mark.parametrize(
    ("depths", "want"), [([106, 104, 102, 100], [105, 101]), ([0, -2, -4, -6], [-1, -5]), ([0, 9, 2, 7], None)]
)
def test_planes_keep_their_positions(depths, want):
    said = {"axes": "ZYX", "PhysicalSizeZ": 2.0, "Plane": {"PositionZ": depths, "PositionZUnit": ["\u00b5m"] * 4}}
    tifffile.imwrite("x.ome.tif", noise((4, 8, 8)), photometric="minisblack", metadata=said)
    warned = succeed("avg x.ome.tif -k 2x2x2 -o y.ome.tif").err
    assert [plane.position_z for plane in valid_ome_tiff("y.ome.tif")[0].planes] == (want or [])
    assert ("positions of the planes" in warned) == (want is None)


def test_an_ome_set_whose_xml_lies_in_its_first_file():
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(3)
    )
    sizes = 'SizeX="8" SizeY="8" SizeZ="3" SizeC="1" SizeT="1" DimensionOrder="XYZCT" Type="uint8"'
    for z in range(3):
        body = f'<Image ID="Image:0"><Pixels ID="Pixels:0" {sizes}>{planes}</Pixels></Image>'
        body = '<BinaryOnly MetadataFile="0.ome.tif" UUID="urn:uuid:0"/>' if z else body
        root = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}">'
        tifffile.imwrite(f"{z}.ome.tif", np.full((8, 8), z, "uint8"), description=f"{root}{body}</OME>", metadata=None)
    succeed("max 2.ome.tif --global -o y.npy")
    assert np.load("y.npy").ravel().tolist() == [0, 1, 2]
    Path("0.ome.tif").unlink()
    refuse("max 2.ome.tif --global -o z.npy", "0.ome.tif, which is missing")


@pytest.mark.parametrize("size", [4, 2])
def test_a_label_image_keeps_its_own_grid(size):
    ome_zarr([{"type": "scale", "scale": [2 / size] * 2}, {"type": "translation", "translation": [8, 4]}])
    zarr.create_array("x.zarr/0", data=np.ones((size, size), "uint8"), dimension_names=["y", "x"], overwrite=True)
    Path("x.zarr").rename("cells")
    ome_zarr()
    zarr.open_group("x.zarr/labels", mode="w").attrs["ome"] = {"version": "0.5", "labels": ["cells"]}
    Path("cells").rename("x.zarr/labels/cells")
    assert not succeed("pyramid x.zarr --levels 2 -o y.zarr").err
    (entry,) = json.loads(Path("y.zarr/labels/cells/zarr.json").read_text())["attributes"]["ome"]["multiscales"]
    scale, move = entry["datasets"][0]["coordinateTransformations"]
    assert (scale["scale"], move["translation"]) == ([2 / size] * 2, [8, 4])


def test_a_profile_of_another_colour_space_is_left_out():
    image = Image.frombytes("P", (8, 8), bytes(range(64)))
    image.putpalette(np.repeat(np.arange(256), 3).tolist())
    image.save("x.png", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for name in ("y.png", "y.tif", "y.jpg"):
        assert "profile, which is for RGB" in succeed(f"avg x.png -k 2 -o {name}").err
        assert not Image.open(name).info.get("icc_profile")


@pytest.mark.parametrize(("repeats", "plays"), [(None, 1), (0, 0), (1, 2), (5, 6)])
def test_an_animation_plays_as_often_as_before(repeats, plays):
    first, second = (Image.new("L", (4, 4), value) for value in (0, 100))
    first.save("x.gif", save_all=True, append_images=[second], **({} if repeats is None else {"loop": repeats}))
    for name, want in (("y.gif", repeats), ("y.png", plays)):
        succeed(f"avg x.gif -k 2 -o {name}")
        assert Image.open(name).info.get("loop") == want


@pytest.mark.parametrize(("compress", "chunks"), [("lzw", None), ("none", (256,)), ("deflate", (16,)), ("zstd", None)])
def test_the_choice_of_bigtiff_counts_tiles_and_codecs(compress, chunks):
    np.save("x.npy", noise((257, 257)))
    succeed(f"max x.npy -k 1 --compress {compress} -o y.tif" + (f" --chunks {chunks[0]}" if chunks else ""))
    image = TiffImage(Header((257, 257), "uint8", "HW"), WriteOptions(compress=compress, chunks=chunks))
    with tifffile.TiffFile("y.tif") as tiff:
        assert 257**2 < sum(tiff.pages.first.databytecounts) <= image.most_bytes
