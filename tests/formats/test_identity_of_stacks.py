"""The law of identity for TIFF and Zarr, and what becomes of the metadata that is carried when the grid changes."""

import shutil

import ngff_zarr
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from ome_types import model

from strategies import randoms
from support import answer, assert_same, noise, succeed, valid_ome_zarr

few = settings(max_examples=max(settings().max_examples // 25, 4))
DTYPES = "uint8 uint16 float32 int16 int8 uint32 int32 float64 uint64 int64 float16".split()


def unchanged(name, flags=""):
    assert not answer(f"max {name} -k 1 {flags} -o result_{name}")["warnings"]
    return f"result_{name}"


def some_stack(random, letters, dtypes=DTYPES):
    """Values, and their axes: some of these letters, in their order, and then the plane."""
    axes = "".join(letter for letter in letters if random.random() < 0.5) + "YX"
    shape = [random.randint(5, 20) if letter in "YX" else random.randint(2, 3) for letter in axes]
    return noise(shape, random.choice(dtypes), random.randrange(1000)), axes


def some_of(random, entries):
    return {key: value for key, value in entries.items() if random.random() < 0.6}


def assert_same_pages(name, result):
    with tifffile.TiffFile(name) as before, tifffile.TiffFile(result) as after:
        assert_same(after.asarray(), before.asarray())
        assert after.series[0].axes == before.series[0].axes
        old, new = before.pages.first, after.pages.first
        assert (new.photometric, new.extrasamples) == (old.photometric, old.extrasamples)
        assert (new.resolution, new.resolutionunit) == (pytest.approx(old.resolution), old.resolutionunit)
        for tag in ("Artist", "Copyright", "DocumentName", "PageName"):
            assert new.tags.valueof(tag) == old.tags.valueof(tag)


@few
@given(randoms)
def test_plain_tiff(random):
    values, axes = some_stack(random, "TZC")
    photometric = random.choice(["minisblack", "rgb"])
    if photometric == "rgb":
        values, axes = np.stack([values] * random.choice([3, 4]), -1), axes + "S"
    fields = some_of(random, {"sample": "liver", "exposure": [1, 2.5]})
    options = {"description": "Slide 7, second run", "compression": "zlib", "tile": (16, 16), "byteorder": ">"}
    options |= {"bigtiff": True, "resolution": (300, 2540), "extratags": [(269, "s", 0, "a"), (315, "s", 0, "b")]}
    tifffile.imwrite(
        "a.tif", values, photometric=photometric, metadata={"axes": axes} | fields, **some_of(random, options)
    )
    result = unchanged("a.tif")
    assert_same_pages("a.tif", result)
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile(result) as after:
        assert after.series[0].shape == before.series[0].shape
        assert fields.items() <= (after.shaped_metadata or [{}])[0].items()
        assert ("Slide 7" in after.pages.first.description) == ("Slide 7" in before.pages.first.description)


@pytest.mark.parametrize("shape", [(6, 8), (5, 6, 8)])
def test_a_free_description_stays_the_description(shape):
    tifffile.imwrite("a.tif", noise(shape), description="Slide 7", metadata=None)
    assert tifffile.tiffcomment(unchanged("a.tif")) == "Slide 7"
    assert_same_pages("a.tif", "result_a.tif")


@few
@given(randoms)
def test_imagej(random):
    values, axes = some_stack(random, "TZC", DTYPES[:4])
    entries = {"Info": "Sample 7", "fps": 7, "loop": True, "xorigin": 3.5, "Operator": "A. N. Other", "vunit": "HU"}
    entries["Labels"] = [f"plane {index}" for index in range(values[..., 0, 0].size)]
    entries["Properties"] = {"UniqueName": "true"}
    if "T" in axes:
        entries["finterval"] = 0.25
    entries = some_of(random, entries) | {"axes": axes, "unit": "um"}
    if "Z" in axes:
        entries["spacing"] = random.choice([0.5, 3])
    if "C" in axes:
        channels = values.shape[-3]
        entries |= {"mode": random.choice(["composite", "color"]), "min": 1, "max": 9, "Ranges": (1, 9) * channels}
        entries["LUTs"] = list(noise((channels, 3, 256)))
    tifffile.imwrite("a.tif", values, imagej=True, resolution=(random.randint(2, 99) / 4, 8), metadata=entries)
    result = unchanged("a.tif")
    assert_same_pages("a.tif", result)
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile(result) as after:
        np.testing.assert_equal(after.imagej_metadata, before.imagej_metadata)


def test_imagej_keeps_rgb_of_16_bits_as_a_composite():
    text = "ImageJ=1.53c\nchannels=3\nmode=composite\nunit=um\nmin=1.0\nmax=9.0\n"
    tags = tifffile.imagej_metadata_tag({"Ranges": (1, 9, 2, 8, 3, 7), "Info": "HeLa"}, "<")
    tifffile.imwrite(
        "a.tif", noise((4, 6, 3), "uint16"), description=text, extratags=tags, resolution=(2, 2), metadata=None
    )
    assert_same_pages("a.tif", unchanged("a.tif"))
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("result_a.tif") as after:
        assert (before.imagej_metadata | {"ImageJ": "1.11a"}).items() <= after.imagej_metadata.items()
    succeed("max a.tif -k 1 -o b.ome.tif")
    assert ome_document("b.ome.tif")["images"][0]["description"] == "HeLa"


def write_ome_tiff(random, values, axes):
    """tifffile lays out the pages, and ome-types adds what a microscope's program would."""
    tifffile.imwrite("a.ome.tif", values, photometric="minisblack", metadata={"axes": axes})
    document = ome_types.from_xml(tifffile.tiffcomment("a.ome.tif"))
    image = document.images[0]
    pixels = image.pixels
    parts = {"objectives": [model.Objective(id="Objective:0", lens_na=1.4)], "lasers": [model.Laser(wavelength=488)]}
    document.instruments = [model.Instrument(id="Instrument:0", **some_of(random, parts))]
    document.structured_annotations = [model.CommentAnnotation(id="Annotation:0", value="well B2 \u00b5")]
    about = {"description": "Sample <7>", "acquisition_date": "2020-01-02T03:04:05", "stage_label": {"name": "A1"}}
    about |= {"instrument_ref": {"id": "Instrument:0"}, "annotation_refs": [{"id": "Annotation:0"}]}
    for name, value in some_of(random, about).items():
        setattr(image, name, value)
    pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z = 0.25, 0.5, random.choice([None, 2])
    pixels.significant_bits = random.choice([None, 7])
    pixels.time_increment = random.choice([None, 30])
    for index, channel in enumerate(pixels.channels):
        settings = {"name": f"dye {index}", "color": -2147483648, "emission_wavelength": 520, "pinhole_size": 40}
        for name, value in some_of(random, settings).items():
            setattr(channel, name, value)
    pixels.planes = [
        model.Plane(
            the_z=z, the_c=c, the_t=t, delta_t=random.random(), position_x=100 + t, position_z=random.randrange(9)
        )
        for z, c, t in np.ndindex(pixels.size_z, pixels.size_c, pixels.size_t)
    ]
    tifffile.tiffcomment("a.ome.tif", document.to_xml().encode())


def ome_document(name):
    """All but how the planes are stored and what wrote them."""
    document = ome_types.from_xml(tifffile.tiffcomment(name), validate=True)
    storage = {"images": {0: {"pixels": {"tiff_data_blocks", "dimension_order"}}}, "creator": True, "uuid": True}
    return document.model_dump(exclude=storage)


@few
@given(randoms)
def test_ome_tiff(random):
    write_ome_tiff(random, *some_stack(random, random.sample("TZC", 3), DTYPES[:8]))
    result = unchanged("a.ome.tif")
    assert_same_pages("a.ome.tif", result)
    assert ome_document(result) == ome_document("a.ome.tif")


@settings(max_examples=2)
@given(randoms)
def test_planes_move_with_the_grid_and_are_named_if_they_are_pooled(random):
    write_ome_tiff(random, noise((4, 8, 8)), "TYX")
    assert not succeed("avg a.ome.tif -k 2 -o b.ome.tif").err
    before, after = (ome_document(name)["images"][0]["pixels"]["planes"] for name in ("a.ome.tif", "b.ome.tif"))
    assert after == [plane | {"position_x": plane["position_x"] + 0.125} for plane in before]
    assert "planes' OME field DeltaT" in succeed("avg a.ome.tif -k 2 --axes T -o b.ome.tif").err
    assert {plane["delta_t"] for plane in ome_document("b.ome.tif")["images"][0]["pixels"]["planes"]} == {None}


def test_an_older_schema_gives_valid_ome():
    xml = """<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2015-01">
    <Instrument ID="Microscope">
    <LightSource ID="blue one" Model="L"><Laser Wavelength="488"/></LightSource></Instrument>
    <Image ID="Image:0"><InstrumentRef ID="Microscope"/>
    <Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="4" SizeY="4" SizeZ="1" SizeC="1" SizeT="1">
    <Channel ID="Channel:0"><LightSourceSettings ID="blue one"/><DetectorSettings ID="gone"/></Channel>
    <TiffData/></Pixels>
    <ROIRef ID="ROI:0"/></Image><ROI ID="ROI:0"/></OME>"""
    tifffile.imwrite("a.ome.tif", noise((4, 4)), description=xml, metadata=None)
    assert "the OME field ROI " in succeed("avg a.ome.tif -k 2 -o b.ome.tif").err
    document = ome_types.from_xml(tifffile.tiffcomment("b.ome.tif"), validate=True)
    laser = document.images[0].pixels.channels[0].light_source_settings.ref
    assert (laser.model, laser.wavelength, document.rois) == ("L", 488, [])


METASERIES = "".join(
    f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
    for name, kind, value in (
        ("state", "bool", "on"),
        ("x", "float", 0.5),
        ("y", "float", 0.5),
        ("units", "string", "um"),
    )
)
MAKERS = {
    "FEI": [(34682, "s", 0, "[Scan]\r\nPixelWidth=5e-7\r\nPixelHeight=5e-7\r\n")],
    "Zeiss SEM": [(34118, "s", 0, "0\r\n0\r\n0\r\n7.8125e-9\r\nAP_WD\r\nWD = 4 mm\r\n")],  # At a width of 1024.
    "Gatan": [(65003, "s", 0, "um"), (65004, "s", 0, "um"), (65009, "d", 1, 0.5), (65010, "d", 1, 0.5)],
    "MetaMorph": [(270, "s", 0, f"<MetaData><PlaneInfo>{METASERIES}</PlaneInfo></MetaData>")],
}


@pytest.mark.parametrize("maker", MAKERS)
def test_a_makers_pixel_size_moves_and_its_fields_are_carried(maker):
    tifffile.imwrite(
        "a.tif", noise((8, 16)), extratags=MAKERS[maker], software="MetaSeries" * (maker == "MetaMorph"), metadata=None
    )
    assert not succeed("avg a.tif -k 2 -o b.tif").err
    document = ome_types.from_xml(tifffile.tiffcomment("b.tif"), validate=True)
    assert document.images[0].pixels.physical_size_x == pytest.approx(1)
    with tifffile.TiffFile("b.tif") as tiff:
        assert tiff.pages.first.get_resolution("micrometer") == pytest.approx((1, 1))
    (note,) = document.structured_annotations
    assert maker in note.description
    assert note.value


@few
@given(randoms)
def test_a_zarr_array(random):
    values, axes = some_stack(random, "TZC", [*DTYPES, "bool"])
    version = random.choice([2, 3])
    chunks = [random.randint(2, size) for size in values.shape]
    layout = {"shards": tuple(chunks), "dimension_names": list(axes.lower())} if version == 3 else {}
    attributes = some_of(random, {"sample": "liver", "nested": {"a": [1, None, True]}, "units": "K"})
    shutil.rmtree("a.zarr", ignore_errors=True)
    before = zarr.create_array(
        "a.zarr",
        data=values,
        chunks=tuple(chunks),
        zarr_format=version,
        attributes=attributes,
        **some_of(random, layout),
    )
    after = zarr.open_array(unchanged("a.zarr", f"--layout {axes}"))
    assert_same(after[...], values)
    assert (after.chunks, after.shards, after.metadata.zarr_format) == (before.chunks, before.shards, version)
    # The axes of an array that names none are those of --layout.
    names = {"_ARRAY_DIMENSIONS": list(axes.lower())} if version == 2 else {}
    assert dict(after.attrs) == attributes | names
    assert version == 2 or after.metadata.dimension_names == tuple(axes.lower())


def write_ome_zarr(random, values, axes):
    """Gives the `omero` that it has."""
    names, version = list(axes.lower()), random.choice(["0.4", "0.5"])
    scale = {name: random.choice([0.25, 1, 3]) for name in names if name != "c"}
    origin = {name: random.choice([0, -7.5, 100]) for name in scale}
    units = {name: "second" if name == "t" else "micrometer" for name in scale}
    image = ngff_zarr.to_ngff_image(values, names, scale, origin, name="cells", axes_units=units)
    shutil.rmtree("a.zarr", ignore_errors=True)
    ngff_zarr.to_ngff_zarr("a.zarr", ngff_zarr.to_multiscales(image, scale_factors=[]), version=version)
    window = {"start": 3, "end": 90, "min": 1, "max": 99}
    channels = [
        {"label": f"dye {index}", "color": "00FF00", "window": window, "active": index == 0, "family": "linear"}
        for index in range(values.shape[axes.index("C")] if "C" in axes else 1)
    ]
    omero = {"channels": channels, "rdefs": {"model": "color", "defaultZ": values.shape[-3] - 1 if "Z" in axes else 0}}
    attributes = zarr.open_group("a.zarr").attrs
    attributes.update(
        {"sample": "liver"}
        | ({"ome": attributes["ome"] | {"omero": omero}} if "ome" in attributes else {"omero": omero})
    )
    return omero


def omero_of(name):
    attributes = dict(zarr.open_group(name, mode="r").attrs)
    return attributes.get("ome", attributes)["omero"]


@settings(max_examples=few.max_examples // 2)
@given(randoms)
def test_ome_zarr(random):
    values, axes = some_stack(random, "TCZ", DTYPES[:8])
    omero = write_ome_zarr(random, values, axes)
    result = unchanged("a.zarr")
    (before,), (after,) = ngff_zarr.from_ngff_zarr("a.zarr").images, valid_ome_zarr(result).images
    assert_same(np.asarray(after.data), values)
    for name in ("dims", "scale", "translation", "name", "axes_units"):
        assert getattr(after, name) == getattr(before, name)
    assert (omero_of(result), zarr.open_group(result, mode="r").attrs["sample"]) == (omero, "liver")


@settings(max_examples=1)
@given(randoms)
def test_the_slice_that_a_viewer_shows_first_moves(random):
    write_ome_zarr(random, noise((8, 4, 4)), "ZYX")
    succeed("max a.zarr -k 2x2x2 -o b.zarr")
    assert omero_of("b.zarr")["rdefs"] == {"model": "color", "defaultZ": 3}


@pytest.mark.parametrize("axes", ["TRYX", "TRZCYX", "EYX", "AZPYX", "TZECYX"])
def test_positions_and_other_further_axes_stay_what_they_are(axes):
    values = noise([2 + place % 2 for place in range(len(axes) - 2)] + [4, 6])
    tifffile.imwrite("a.tif", values, photometric="minisblack", metadata={"axes": axes})
    assert not succeed("max a.tif -k 1 --spacing Y=2um,X=2um -o b.ome.tif").err
    assert ome_document("b.ome.tif")["images"][0]["pixels"]["physical_size_x"] == 2
    for name in ("b.ome.tif", unchanged("b.ome.tif")):
        with tifffile.TiffFile(name) as tiff:
            assert tiff.series[0].axes == axes
            assert_same(tiff.asarray(), values)
