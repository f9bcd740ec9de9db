"""A damaged header of a picture, an array, a TIFF or a store gives a result or a clear error, at little cost."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tifffile
import zarr
from PIL import Image, PngImagePlugin

from mutation import assert_survives, mutations
from support import noise, refuse, succeed

STACK = noise((2, 2, 16, 16), "uint16")


def with_checksums(png):
    """Otherwise the decoder would refuse each change before it reads the numbers."""
    mended, at = bytearray(png), 8
    while (end := at + 8 + int.from_bytes(png[at : at + 4])) + 4 <= len(png):
        mended[end : end + 4] = struct.pack(">I", zlib.crc32(png[at + 4 : end]))
        at = end + 4
    return bytes(mended)


def animation(name, **options):
    first, second = (Image.fromarray(noise((6, 8), seed=seed) % 4).convert("P") for seed in (0, 1))
    for frame in (first, second):
        frame.putpalette(noise(12).tobytes())
    first.save(name, save_all=True, append_images=[second], transparency=0, duration=40, loop=2, **options)
    return Path(name).read_bytes()


def png():
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("Title", "Sample 7", zip=True)
    sound = animation("a.png", dpi=(300, 300), pnginfo=texts)
    return "a.png", mutations(sound, range(8, sound.index(b"IDAT")), "big", with_checksums)


def gif():
    sound = animation("a.gif")
    return "a.gif", mutations(sound, range(6, len(sound)), "little")


def pnm():
    sound = b"P2\n# A note\n4 2\n255\n1 2 3 4 5 6 7 8\n"
    Path("a.pgm").write_bytes(sound)
    return "a.pgm", mutations(sound, range(20), "text") + mutations(b"P5 4 2 255 12345678", range(11), "text")


def npy():
    np.save("a.npy", STACK)
    return "a.npy", mutations(Path("a.npy").read_bytes(), range(80), "text")


def npz():
    def zipped(member):
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", member)
        return file.getvalue()

    np.save("x.npy", STACK)
    member = Path("x.npy").read_bytes()
    sound = zipped(member)
    Path("a.npz").write_bytes(sound)
    directory = range(sound.rindex(b"PK\1\2"), len(sound))
    return "a.npz", mutations(member, range(80), "text", zipped) + mutations(sound, directory, "little")


def tensors():
    def with_length(index):
        return struct.pack("<Q", len(index)) + index + sound[end:]

    safetensors.numpy.save_file({"x": STACK, "y": STACK[0]}, "a.safetensors")
    sound = Path("a.safetensors").read_bytes()
    end = 8 + int.from_bytes(sound[:8], "little")
    changes = mutations(sound[8:end], range(end - 8), "text", with_length)
    return "a.safetensors", changes + mutations(sound, range(8), "little", count=4)


def tiff_tags(**options):
    tifffile.imwrite("a.tif", STACK[0, 0], resolution=(2, 2), metadata=None, **options)
    with tifffile.TiffFile("a.tif") as tiff:
        header = range(4, tiff.pages.first.dataoffsets[0])
    return "a.tif", mutations(Path("a.tif").read_bytes(), header, "little")


def tiff_strips():
    return tiff_tags(compression="zlib", rowsperstrip=8)


def tiff_tiles():
    return tiff_tags(tile=(16, 16))


def tiff_description(**options):
    def described(text):
        pages = STACK.reshape(4, 16, 16)
        tifffile.imwrite(file := io.BytesIO(), pages, photometric="minisblack", description=text, metadata=None)
        return file.getvalue()

    tifffile.imwrite("a.tif", STACK, **options)
    text = tifffile.tiffcomment("a.tif").encode()
    start = max(text.find(b"<Pixels"), 0)
    return "a.tif", mutations(text, range(start, len(text)), "text", described)


def shaped():
    return tiff_description(metadata={"axes": "ZCYX"})


def imagej():
    entries = {"axes": "ZCYX", "spacing": 2, "unit": "um", "xorigin": 3, "min": 1, "max": 9, "cf": 0, "c0": 1, "c1": 2}
    return tiff_description(imagej=True, metadata=entries)


def ome():
    entries = {"axes": "ZCYX", "PhysicalSizeZ": 2, "Channel": {"Color": [255, 65535]}}
    return tiff_description(ome=True, metadata=entries | {"Plane": {"PositionZ": [1, 1, 3, 3]}})


@pytest.mark.parametrize("header", [png, gif, pnm, npy, npz, tensors, tiff_strips, tiff_tiles, shaped, imagej, ome])
def test_a_file(header):
    assert_survives(*header())


@pytest.mark.parametrize(("version", "document"), [(2, ".zarray"), (3, "zarr.json")])
def test_a_zarr_array(version, document):
    shards = (16, 16) if version == 3 else None
    zarr.create_array("a.zarr", data=STACK[0, 0], chunks=(8, 8), shards=shards, zarr_format=version)
    sound = Path("a.zarr", document).read_bytes()
    assert_survives(f"a.zarr/{document}", mutations(sound, range(len(sound)), "text"), "a.zarr", "a.npy")


def test_an_ome_zarr_image():
    tifffile.imwrite("a.tif", STACK, ome=True, metadata={"axes": "ZCYX", "PhysicalSizeZ": 2})
    succeed("pyramid a.tif --levels 2 -o a.ome.zarr")
    sound = Path("a.ome.zarr/zarr.json").read_bytes()
    assert_survives("a.ome.zarr/zarr.json", mutations(sound, range(len(sound)), "text"), "a.ome.zarr")


def test_absurd_sizes_are_refused_from_the_header():
    """These are the changes that a short draw may miss."""
    screen = animation("a.gif")
    Path("a.gif").write_bytes(screen[:6] + b"\xff" * 4 + screen[10:])
    Path("a.pgm").write_bytes(b"P2 30000 30000 255 1 2 3")
    tifffile.imwrite("a.tif", STACK[0, 0], compression="zlib", metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(10**8)
    for name in ("a.gif", "a.pgm", "a.tif"):
        refuse(f"info {name}", "cannot hold")
    tifffile.imwrite("a.ome.tif", STACK)
    tifffile.tiffcomment("a.ome.tif", tifffile.tiffcomment("a.ome.tif").replace('SizeT="1"', 'SizeT="1000000"'))
    refuse("info a.ome.tif", "4,000,000 planes")
