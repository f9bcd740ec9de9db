"""The law of identity for pictures and arrays: after `max -k 1`, the format's own reader sees the same file."""

from pathlib import Path

import numpy as np
import png
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from PIL import Image, ImageCms, ImageSequence, PngImagePlugin

from strategies import randoms
from support import answer, assert_same, noise, succeed

few = settings(max_examples=max(settings().max_examples // 25, 4))
DTYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()
TEXTS = ["Sample 7", "stained with DAPI\nat 20 \u00b0C", "\u7d30\u80de"]
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def unchanged(name, flags=""):
    result = f"result{Path(name).suffix}"
    assert not answer(f"max {name} -k 1 {flags} -o {result}")["warnings"]
    return result


def drawn(random, shape, dtype="uint8"):
    return noise(shape, dtype, random.randrange(1000))


def plane(random):
    return random.randint(1, 9), random.randint(1, 9)


def seen_by_pypng(name):
    _, _, rows, info = png.Reader(bytes=Path(name).read_bytes()).read()
    said = {key: info.get(key) for key in ("size", "greyscale", "alpha", "bitdepth", "gamma", "physical", "palette")}
    return list(map(list, rows)), said


@few
@given(randoms)
def test_png(random):
    (height, width), channels, depth = plane(random), random.randint(1, 4), random.choice([8, 16])
    options = {"greyscale": channels < 3, "alpha": channels % 2 == 0, "bitdepth": depth}
    if is_indexed := random.random() < 0.25:
        channels, depth = 1, 8
        options = {"palette": list(map(tuple, drawn(random, (256, random.choice([3, 4]))).tolist()))}
    if random.random() < 0.5:
        options |= {"x_pixels_per_unit": random.randint(1, 10**7), "y_pixels_per_unit": 5000, "unit_is_meter": True}
    writer = png.Writer(width, height, gamma=random.choice([None, 0.45]), interlace=random.random() < 0.3, **options)
    with Path("a.png").open("wb") as file:
        writer.write(file, drawn(random, (height, width * channels), f"uint{depth}").tolist())
    assert seen_by_pypng(unchanged("a.png", "--palette index" * is_indexed)) == seen_by_pypng("a.png")


def seen_by_pillow(name):
    with Image.open(name) as image:
        frames = [
            (frame.convert("RGBA").tobytes(), frame.info.get("duration")) for frame in ImageSequence.Iterator(image)
        ]
        image.seek(0)
        said = {key: image.info.get(key) for key in ("icc_profile", "comment", "loop")}
        dpi = image.info.get("dpi") and np.round(image.info["dpi"], 1).tolist()
        return image.size, frames, said, dpi, getattr(image, "text", None)


@pytest.mark.parametrize("suffix", ["png", "gif", "webp", "bmp"])
@few
@given(randoms)
def test_what_pillow_writes(suffix, random):
    channels = random.choice({"png": [1, 2, 3, 4], "gif": [1], "webp": [3, 4], "bmp": [1, 3]}[suffix])
    count = 1 if suffix == "bmp" else random.choice([1, 1, 3])
    shape = (random.randint(2, 9), random.randint(2, 9), channels)
    frames = [Image.fromarray(values.squeeze()) for values in drawn(random, (count, *shape))]
    options = {"lossless": True, "exact": True, "dpi": (random.choice([72, 300, 2540]), 254)}
    if suffix == "gif":
        palette = drawn(random, 768).tobytes()
        for frame in frames:
            frame.putpalette(palette)
        options["comment"] = random.choice(TEXTS)
    if channels > 2 and random.random() < 0.5:
        options["icc_profile"] = PROFILE
    options["pnginfo"] = PngImagePlugin.PngInfo()
    for keyword in random.sample(["Title", "Comment", "parameters"], random.randint(0, 3)):
        options["pnginfo"].add_text(keyword, random.choice(TEXTS), zip=random.random() < 0.5)
    if count > 1:
        durations = [10 * random.randint(2, 99) for _ in frames]
        options |= {"save_all": True, "append_images": frames[1:], "duration": durations, "loop": random.randint(0, 3)}
    frames[0].save(f"a.{suffix}", **options)
    assert seen_by_pillow(unchanged(f"a.{suffix}")) == seen_by_pillow(f"a.{suffix}")


@few
@given(randoms)
def test_pnm(random):
    """The header is written as plainly as can be, so even the bytes are the same."""
    (height, width), channels = plane(random), random.choice([1, 3])
    white = random.choice([100, 255, 4095, 65535])
    values = drawn(random, (height, width, channels), "uint32") % (white + 1)
    comment = random.choice(["", "# Sample 7\n", "# One\n# Two\n"])
    header = f"P{5 if channels == 1 else 6}\n{comment}{width} {height}\n{white}\n"
    Path("a.pnm").write_bytes(header.encode() + values.astype("u1" if white < 256 else ">u2").tobytes())
    assert Path(unchanged("a.pnm")).read_bytes() == Path("a.pnm").read_bytes()


def test_a_comment_passes_between_formats_and_a_position_does_not():
    exif = Image.Exif()
    exif.get_ifd(0x8825)[2] = (48.0, 8.0, 15.0)  # The latitude.
    Image.fromarray(noise((8, 8))).save("a.jpg", comment="Sample 7", exif=exif)
    for step in ("a.jpg -o b.png", "b.png -o c.tif", "c.tif -o d.pgm", "d.pgm -o e.jpg"):
        assert "does not keep" not in succeed(f"max -k 1 {step}").err
    with Image.open("b.png") as first, Image.open("e.jpg") as last:
        assert (last.info["comment"], dict(first.getexif())) == (b"Sample 7", {})
    Image.fromarray(noise((8, 8))).save("a.jpg", comment="ImageJ=1.53\nimages=9")
    assert "the text (Comment 'ImageJ" in succeed("max -k 1 a.jpg -o f.tif").err


def some_array(random):
    values = drawn(random, random.choice([(), (1,), (2, 3)]) + plane(random), random.choice(DTYPES))
    if values.dtype.kind == "f":
        values.flat[0] = random.choice([np.nan, -np.inf, -0.0])
    return values


def layout_of(values):
    return f"--layout {'NCHW'[-values.ndim :]}"


@few
@given(randoms)
def test_npy(random):
    values = some_array(random)
    np.save("a.npy", values.astype(values.dtype.newbyteorder(random.choice("<>")), order=random.choice("CF")))
    result = np.load(unchanged("a.npy", layout_of(values)))
    assert_same(result, values)
    assert result.tobytes() == values.tobytes()


def some_arrays(random):
    names = random.sample(["x", "layer.0.weight", "a b", "\u00e9", "arr_0"], random.randint(1, 3))
    return {name: drawn(random, plane(random), random.choice(DTYPES)) for name in names}


def assert_same_arrays(got, want):
    assert got.keys() == want.keys()
    for name in want:
        assert_same(got[name], want[name])


@few
@given(randoms)
def test_npz(random):
    arrays = some_arrays(random)
    random.choice([np.savez, np.savez_compressed])("a.npz", **arrays)
    with np.load(unchanged("a.npz")) as result:
        assert result.files == list(arrays)
        assert_same_arrays(dict(result), arrays)


@few
@given(randoms)
def test_safetensors(random):
    arrays = some_arrays(random)
    metadata = random.choice([None, {"format": "pt"}, {"format": "np", "step": random.choice(TEXTS)}])
    safetensors.numpy.save_file(arrays, "a.safetensors", metadata)
    result = unchanged("a.safetensors")
    assert_same_arrays(safetensors.numpy.load_file(result), arrays)
    with safetensors.safe_open(result, "np") as file:
        assert file.metadata() == metadata


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
@few
@given(randoms)
def test_text(suffix, separator, random):
    dtype = random.choice(["int64", "float64"])
    values = drawn(random, plane(random), dtype)
    np.savetxt(f"a.{suffix}", values, "%d" if dtype == "int64" else "%.18e", separator)
    assert_same(np.loadtxt(unchanged(f"a.{suffix}"), dtype, delimiter=separator, ndmin=2), values)
