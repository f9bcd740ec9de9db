"""Values that lie in other files are followed to any depth, and are never made up or leaked."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from support import assert_same, files, noise, program, read, refuse, save_raster, succeed, symlink

X = noise((4, 4), "float32")


def plain(path, values=X):
    with h5py.File(path, "w") as file:
        file["d"] = values


def virtual(path, source, key="d"):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource(source, key, X.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("d", layout)


def linked(path, source):
    with h5py.File(path, "w") as file:
        file["d"] = h5py.ExternalLink(source, "d")


def external(path, *sources):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", X.shape, X.dtype, external=[(name, 0, X.nbytes // len(sources)) for name in sources])


def raw_band(path, source, relative="1"):
    name = f'<SourceFilename relativeToVRT="{relative}">{source}</SourceFilename>'
    band = f'<VRTRasterBand dataType="Float32" band="1" subClass="VRTRawRasterBand">{name}</VRTRasterBand>'
    Path(path).write_text(f'<VRTDataset rasterXSize="4" rasterYSize="4">{band}</VRTDataset>')


@pytest.mark.parametrize("outer", [virtual, linked])
@pytest.mark.parametrize("inner", [virtual, linked])
@pytest.mark.parametrize("name", ["x.h5", "x.nc"])
def test_every_file_on_the_way_is_an_input(outer, inner, name):
    Path("in").mkdir()
    plain("in/last.h5")
    inner("in/middle.h5", "last.h5")
    outer(f"in/{name}", str(Path("moved/middle.h5").absolute()))  # HDF5 then looks beside the file.
    assert_same(read(f"in/{name}"), X)
    for source in ("in/middle.h5", "in/last.h5"):
        refuse(f"max in/{name} -k 1 -o {source} -f", "is an input", status=2)
    os.truncate("in/last.h5", 900)
    refuse(f"max in/{name} -k 1 -o y.npy", "last.h5", "truncated")
    os.remove("in/last.h5")
    refuse(f"max in/{name} -k 1 -o y.npy", "last.h5, which is missing")


def test_a_virtual_source_must_have_all_its_cells():
    plain("source.h5", X[:2])
    virtual("short.h5", "source.h5")
    virtual("renamed.h5", "source.h5", "other")
    virtual("loop.h5", "loop.h5")
    refuse("max short.h5 -k 1 -o y.npy", "cut short")
    refuse("max renamed.h5 -k 1 -o y.npy", "no such array")
    refuse("max loop.h5 -k 1 -o y.npy", "refers to itself")


@pytest.mark.parametrize(("write", "name"), [(external, "x.h5"), (raw_band, "x.vrt")])
def test_raw_bytes_are_read_from_beside_their_file_and_must_be_whole(write, name):
    Path("in/below").mkdir(parents=True)
    X.tofile("in/below/x.bin")
    write(f"in/{name}", "below/x.bin")
    assert_same(read(f"in/{name}"), X)
    refuse(f"max in/{name} -k 1 -o in/below/x.bin -f", "is an input", status=2)
    os.truncate("in/below/x.bin", X.nbytes - 1)
    refuse(f"max in/{name} -k 1 -o y.npy", "cut short")


def test_external_storage_may_span_files_and_be_named_from_the_working_folder():
    Path("in").mkdir()
    X[:2].tofile("in/a.bin")
    X[2:].tofile("in/b.bin")
    external("in/x.h5", "in/a.bin", "b.bin")
    assert_same(read("in/x.h5"), X)


@pytest.mark.parametrize(("write", "name"), [(external, "x.h5"), (external, "x.nc"), (raw_band, "x.vrt")])
@pytest.mark.parametrize("way", ["absolute", "up", "link"])
def test_raw_bytes_from_elsewhere_are_refused(write, name, way):
    Path("inbox").mkdir()
    X.tofile("private.bin")
    if way == "link":
        symlink("../private.bin", "inbox/link")
    write(
        f"inbox/{name}", {"absolute": str(Path("private.bin").absolute()), "up": "../private.bin", "link": "link"}[way]
    )
    refuse(f"max inbox/{name} -k 1 -o y.npy", "only from beside or below")
    if name == "x.h5":
        virtual("inbox/outer.h5", name)
        refuse("max inbox/outer.h5 -k 1 -o y.npy", "only from beside or below")


def test_a_raw_band_is_sought_where_gdal_seeks_it():
    Path("inbox").mkdir()
    for folder in (".", "inbox"):
        X.tofile(f"{folder}/x.bin")
    raw_band("inbox/x.vrt", "x.bin", relative="false")
    refuse("max inbox/x.vrt -k 1 -o y.npy", "only from beside or below")


def test_the_sources_of_a_mosaic_must_be_whole():
    save_raster("x.tif", X)
    for line in ("gdal_translate -of ENVI x.tif x.bsq", "gdalbuildvrt bare.vrt x.bsq", "gdalbuildvrt tiff.vrt x.tif"):
        program(line)
    os.truncate("x.bsq", 8)
    save_raster("x.tif", X[:2])
    refuse("max bare.vrt -k 1 -o y.npy", "x.bsq", "8 of 64 bytes")
    refuse("max tiff.vrt -k 1 -o y.npy", "x.tif", "fewer cells")


def test_a_folder_gives_every_format_but_no_part_of_another_input():
    Path("in").mkdir()
    save_raster("in/tile.tif", X)
    program("gdalbuildvrt in/mosaic.vrt in/tile.tif")
    plain("in/source.h5")
    virtual("in/whole.h5", "source.h5")
    np.save("in/array.npy", X)
    Path("in/labels.txt").write_text("0 0.5 0.5 0.1 0.1")
    assert "2 files left out as a part of another input" in succeed("max in -k 2 -o out/").out
    assert files("out") == ["array.npy", "mosaic.tif", "whole.h5"]
