"""Files as other programs save them. Expected values are the pixels that were written."""

import io
import pickle
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from PIL import Image, ImageOps

from support import answer, assert_same, blocks, noise, pooled, program, read, refuse, succeed

RGB = noise((12, 18, 3))
PALETTE = noise((16, 3), seed=1)
LABELS = noise((12, 18)) % 16


def write_png(path, array, **options):
    with open(path, "wb") as file:
        png.Writer(array.shape[1], array.shape[0], **options).write(file, array.reshape(len(array), -1).tolist())


def smooth(shape=(24, 32)):
    y, x = np.indices(shape)
    return np.dstack([4 * y + 40, 5 * x + 20, 200 - 2 * x - y]).astype(np.uint8)


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_png_at_full_depth(dtype, channels, interlace):
    x = noise((9, 11, channels), dtype)
    write_png("a.png", x, greyscale=channels < 3, alpha=channels % 2 == 0, bitdepth=8 * x.itemsize, interlace=interlace)
    assert_same(read("a.png"), x[..., 0] if channels == 1 else x)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_shallow_gray_is_scaled(bits):
    x = LABELS % 2**bits
    write_png("a.png", x, greyscale=True, bitdepth=bits)
    assert_same(read("a.png"), x * np.uint8(255 // (2**bits - 1)))


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_a_colour_key_becomes_alpha(bits):
    write_png("a.png", LABELS, greyscale=True, bitdepth=bits, transparent=3)
    got = read("a.png")
    assert_same(got[..., 1], np.where(LABELS == 3, 0, np.iinfo(got.dtype).max).astype(got.dtype))


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_palettes_expand_unless_indices_are_wanted(suffix):
    image = Image.fromarray(LABELS)
    image.putpalette(PALETTE.tobytes())
    image.save(f"a.{suffix}", optimize=False)
    assert_same(read(f"a.{suffix}"), PALETTE[LABELS])
    assert_same(read(f"a.{suffix}", "--palette index"), LABELS)
    assert_same(pooled(f"mode a.{suffix} -k 1"), LABELS)


def test_palette_with_transparency():
    write_png(
        "a.png", LABELS, palette=[(*colour, 7) for colour in PALETTE[:2].tolist()] + PALETTE[2:].tolist(), bitdepth=4
    )
    assert_same(read("a.png"), np.dstack([PALETTE[LABELS], np.where(LABELS < 2, 7, 255).astype(np.uint8)]))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "webp", "jpg", "tif"])
def test_orientation_is_applied(suffix, orientation):
    image = Image.fromarray(smooth())
    image.getexif()[274] = orientation
    if suffix == "tif":
        tifffile.imwrite("a.tif", smooth(), extratags=[(274, "H", 1, orientation)])
    else:
        image.save(f"a.{suffix}", exif=image.getexif(), lossless=True, quality=100, subsampling=0)
    want = np.asarray(ImageOps.exif_transpose(image)).astype(int)
    np.testing.assert_allclose(read(f"a.{suffix}").astype(int), want, atol=5 * (suffix == "jpg"))


def test_jpeg_kinds():
    image = Image.fromarray(smooth())
    image.save("progressive.jpg", progressive=True)
    image.convert("L").save("gray.jpg")
    image.convert("CMYK").save("cmyk.jpg")
    image.save("rgb.jpg", keep_rgb=True)
    image.save("phone.jpg", "MPO", save_all=True, append_images=[image.resize((8, 8))])
    for name in ("progressive", "gray", "cmyk", "rgb", "phone"):
        assert_same(read(f"{name}.jpg"), np.asarray(Image.open(f"{name}.jpg")))


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
def test_frames_are_stacked(suffix):
    frames = np.stack([PALETTE[LABELS]] * 3)
    frames[1:, 2:5, 3:6], frames[2, 8:, 9:] = PALETTE[0], PALETTE[1]
    first, *rest = map(Image.fromarray, frames)
    first.save(f"a.{suffix}", save_all=True, append_images=rest, lossless=True)
    if suffix == "webp":  # Its encoder marks the pixels that stay the same with an alpha channel.
        frames = np.pad(frames, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=255)
    assert_same(read(f"a.{suffix}"), frames)
    assert_same(pooled(f"max a.{suffix} -k 3x1x1"), frames.max(0, keepdims=True))


@pytest.mark.parametrize("shape", [(12, 18), (12, 18, 3), (12, 18, 4)])
def test_deep_avif(shape):
    x = noise(shape, "uint16") >> 6
    Path("a.avif").write_bytes(imagecodecs.avif_encode(x, level=100, bitspersample=10))
    got = read("a.avif")
    assert_same(got[..., 0] if got.ndim > x.ndim else got, x)


def test_pnm_samples_are_kept_as_stored():
    deep = noise((3, 4, 3), "uint16") >> 4
    Path("a.ppm").write_bytes(b"P6\n# made here\n4 3\n4095\n" + deep.astype(">u2").tobytes())
    assert_same(read("a.ppm"), deep)
    Path("a.pgm").write_text("P2 3 1 100\n0 50 # half\n100\n")
    assert_same(read("a.pgm"), np.array([[0, 50, 100]], np.uint8))
    Path("a.pbm").write_bytes(b"P4\n3 1\n\xa0")
    assert_same(read("a.pbm"), np.array([[0, 255, 0]], np.uint8))


@pytest.mark.parametrize(
    ("data", "row"),
    [
        (b"P4\r\n3 1\r\n\xa0", [0, 255, 0]),
        (b"P5\r\n2 1\r\n255\r\n\x01\x02", [1, 2]),
        (b"P5\r\n2 1\r\n255\r\n\x01\x02\r\n", [1, 2]),
        (b"P5\r2 1\r255\r\n\x02", [10, 2]),
    ],
)
def test_a_windows_line_end_after_a_pnm_header_is_no_sample(data, row):
    Path("a.pnm").write_bytes(data)
    assert_same(read("a.pnm"), np.uint8([row]))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int16", "uint32", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw", "byteorder": ">", "rowsperstrip": 5},
        {"tile": (16, 16), "compression": "zstd", "bigtiff": True},
    ],
    ids=["plain", "strips", "tiles"],
)
def test_tiff_types_and_storage(dtype, options):
    x = noise((20, 35, 5), dtype)
    tifffile.imwrite("a.tif", x, photometric="minisblack", planarconfig="contig", **options)
    tifffile.imwrite("b.tif", x.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate", **options)
    assert_same(read("a.tif"), x)
    assert_same(read("b.tif"), x)


def test_tiff_with_jpeg_tiles():
    tifffile.imwrite("a.tif", smooth(), compression="jpeg", tile=(16, 16))
    assert_same(read("a.tif"), tifffile.imread("a.tif"))


def test_lerc_keeps_nan():
    x = np.where(LABELS < 4, np.nan, LABELS).astype(np.float32)
    data = imagecodecs.lerc_encode(np.nan_to_num(x), masks=~np.isnan(x))
    tifffile.imwrite("a.tif", iter([data]), shape=x.shape, dtype=x.dtype, compression="lerc", rowsperstrip=len(x))
    assert_same(read("a.tif"), x)


@pytest.mark.parametrize("option", ["PHOTOMETRIC=MINISBLACK", "INTERLEAVE=BAND"])
def test_jpeg_bands_as_gdal_writes_them(option):
    Image.fromarray(smooth()).save("a.png")
    program(f"gdal_translate -co COMPRESS=JPEG -co JPEG_QUALITY=100 -co {option} a.png a.tif")
    np.testing.assert_allclose(read("a.tif").astype(int), smooth(), atol=3)


def test_a_tiff_that_is_cut_in_its_description():
    tifffile.imwrite("a.ome.tif", noise((2, 5, 8, 10)), metadata={"axes": "CZYX"})
    Path("a.ome.tif").write_bytes(Path("a.ome.tif").read_bytes()[:-100])
    refuse("max a.ome.tif -k 2", "truncated")


def test_white_is_always_the_largest_value():
    Image.fromarray(LABELS > 7).save("fax.tif", compression="group4")
    assert_same(read("fax.tif"), (LABELS > 7) * np.uint8(255))
    x = noise((4, 5), "uint16")
    tifffile.imwrite("a.tif", x, photometric="miniswhite")
    assert_same(read("a.tif"), 65535 - x)


def test_tiff_stacks_keep_their_axes():
    x = noise((2, 3, 2, 8, 10), "uint16")
    tifffile.imwrite("ij.tif", x, imagej=True, metadata={"axes": "TZCYX"})
    tifffile.imwrite("a.ome.tif", x[0], metadata={"axes": "CZYX"}, compression="zlib")
    for page in x[0, :, 0]:
        tifffile.imwrite("appended.tif", page, append=True)
    for name, want, layout in (
        ("ij.tif", x, "TZCYX"),
        ("a.ome.tif", x[0], "CZYX"),
        ("appended.tif", x[0, :, 0], "ZYX"),
    ):
        assert_same(read(name), want)
        assert answer(f"shape {name} -k 2")["layout"] == layout
    assert_same(pooled("max ij.tif --global --axes Z"), x.max(1, keepdims=True))
    assert pooled("max ij.tif -k 3x2x2").shape == (2, 1, 2, 4, 5)


def test_overviews_are_not_pages():
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(LABELS, metadata=None)
        tiff.write(LABELS[::2, ::2], subfiletype=1, metadata=None)
    assert_same(read("a.tif"), LABELS)


def test_pages_of_different_sizes_need_a_key():
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(LABELS)
        tiff.write(RGB[:5])
    refuse("max a.tif -k 1", "--key", "(5, 18, 3)")
    assert_same(read("a.tif", "--key 1"), RGB[:5])


def test_geotiff_nodata_is_the_default():
    tifffile.imwrite("a.tif", np.array([[-9, 4], [8, -9]], np.int16), extratags=[(42113, "s", 0, "-9")])
    assert pooled("avg a.tif -k 2").item() == 6
    assert pooled("sum a.tif -k 2 --nodata none").item() == -6


def test_arrays():
    x = noise((6, 8), "int16")
    np.save("fortran.npy", np.asfortranarray(x))
    np.save("big.npy", x.astype(">i2"))
    with open("v3.npy", "wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))
    np.savez_compressed("one.npz", x)
    np.savez("two.npz", other=np.array([None]), depth=x)
    for name in ("fortran.npy", "big.npy", "v3.npy", "one.npz", "two.npz --key depth"):
        assert_same(pooled(f"max {name} -k 2"), blocks(x).max((1, 3)))
    refuse("max two.npz -k 2", "other", "--key")


def test_content_decides_and_not_the_name():
    Image.fromarray(RGB).save("Gr\u00f6\u00dfe [1].JPG", "PNG")
    assert_same(read("Gr\u00f6\u00dfe [1].JPG"), RGB)


def encoded(kind):
    file, frames = io.BytesIO(), [Image.fromarray(noise((40, 40, 3), seed=seed)) for seed in range(3)]
    if kind == "npy":
        np.save(file, RGB)
    elif kind == "npz":
        np.savez(file, RGB)
    elif kind in ("imagej", "pages", "zlib"):
        stack = noise((6, 20, 20), "uint16")
        tifffile.imwrite(file, stack, imagej=kind == "imagej", compression="zlib" if kind == "zlib" else None)
    else:
        frames[0].save(
            file, kind, **({"save_all": True, "append_images": frames[1:]} if kind in ("GIF", "TIFF") else {})
        )
    return file.getvalue()


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    "kind", ["PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP", "PPM", "TIFF", "imagej", "pages", "zlib", "npy", "npz"]
)
def test_truncated_files_are_refused(kind, share):
    data = encoded(kind)
    Path("cut").write_bytes(data[: int(len(data) * share)])
    refuse("max cut -k 2 -o out.npy", "truncated or damaged")


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "empty"),
        (b"some notes\n", "not PNG"),
        (bytes(range(256)), "unsupported"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (pickle.dumps([1]), "pickle"),
        (np.array([[1], None], object), "pickles are never loaded"),
        (np.zeros(4, complex), "complex"),
        (np.zeros(4, "i4,f4"), "structured"),
        (np.array(["a"]), "not numbers"),
        (np.zeros((0, 4)), "empty"),
        (np.array(1.0), "single number"),
    ],
)
def test_what_is_no_array_of_numbers_is_named(content, word):
    with open("a.png", "wb") as file:
        file.write(content) if isinstance(content, bytes) else np.save(file, content)
    refuse("max a.png -k 2 -o out.npy", word)


def test_a_bomb_is_refused_from_its_header():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 900_000, 900_000, 8, 2, 0, 0, 0))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"") + chunk(b"IEND", b""))
    refuse("max a.png -k 2", "57 bytes cannot hold")
    Image.new("1", (8000, 8000)).save("a.png")
    refuse("max a.png -k 2 --max-memory 32M", "128 MB", "--max-memory")
    assert answer("shape a.png -k 2")["output_shape"] == [4000, 4000]


def test_ome_entities_are_never_expanded():
    xml = '<?xml version="1.0"?><!DOCTYPE OME [<!ENTITY a "aaaa">]><OME>&a;</OME>'
    tifffile.imwrite("a.tif", LABELS, description=xml, metadata=None)
    refuse("max a.tif -k 2", "entities")


def test_a_frame_is_blended_over_those_before():
    back, front = np.full((2, 2, 4), (200, 0, 0, 255), "uint8"), np.full((2, 2, 4), (0, 100, 0, 51), "uint8")
    Image.fromarray(back).save("a.png", save_all=True, append_images=[Image.fromarray(front)], blend=1)
    assert read("a.png")[:, 0, 0].tolist() == [[200, 0, 0, 255], [160, 20, 0, 255]]


def test_colour_and_transparency_may_start_after_the_first_frame_of_a_gif():
    gray, red = Image.new("L", (4, 4), 90), Image.new("RGBA", (4, 4), (200, 0, 0, 255))
    gray.save("colour.gif", save_all=True, append_images=[red.convert("RGB")])
    assert read("colour.gif")[:, 0, 0, :3].tolist() == [[90, 90, 90], [200, 0, 0]]
    red.putpixel((0, 0), (0, 0, 0, 0))
    gray.save("clear.gif", save_all=True, append_images=[red], disposal=2)
    assert read("clear.gif")[:, 0, :2, -1].tolist() == [[255, 255], [0, 255]]


def test_a_gray_palette_is_plain_gray():
    picture = Image.fromarray(noise((4, 6)))
    picture.putpalette(np.arange(256, dtype="uint8").repeat(3).tobytes())
    for name in ("a.png", "a.tif", "a.bmp"):
        picture.save(name)
        assert_same(read(name), noise((4, 6)))


def test_twelve_bits_in_a_deeper_picture_get_a_warning():
    Path("a.pgm").write_bytes(b"P5 2 2 4095\n" + np.full(4, 4095, ">u2").tobytes())
    assert "12-bit" in succeed("avg a.pgm -k 2 -o b.png").err
    assert not succeed("avg a.pgm -k 2 -o b.pgm").err


def test_a_rare_variant_is_not_called_damaged():
    Image.new("P", (4, 4)).save("a.bmp")
    data = Path("a.bmp").read_bytes()
    Path("a.bmp").write_bytes(data[:28] + b"\2" + data[29:])
    refuse("max a.bmp -k 2", "unsupported BMP pixel depth")
    tifffile.imwrite("a.tif", noise((8, 8)), metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(6)
    refuse("max a.tif -k 2", "old-style JPEG")
