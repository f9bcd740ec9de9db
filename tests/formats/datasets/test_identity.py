"""The law of identity: after `max -k 1`, netCDF4 and xarray see the dataset that they saw before."""

from pathlib import Path
from random import Random

import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given

from poolcli.formats.zarr.ownership import OWN_NAMES

from strategies import randoms
from support import succeed

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore:The data type", "ignore:numpy.ndarray size"
)
VERSIONS = ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4", "NETCDF4")
PACKINGS = ({"scale_factor": 0.5, "add_offset": 1.0}, {"scale_factor": np.float32(0.25)}, {"add_offset": 0.0})


def drawn_attributes(random):
    choices = {"comment": "Å b", "level": np.int16(3), "factors": np.float32([0.1, 2]), "history": "", "height": 1.5}
    return dict(random.sample(sorted(choices.items()), random.randint(0, 3)))


def drawn_variables(random, is_modern):
    """The dimensions, dtype and attributes of each variable, by its path."""
    nan = random.choice([{}, {"_FillValue": np.nan}])
    variables = {
        "y": ("y", random.choice(["f4", "f8"]), {"units": "degrees_north", **nan}),
        "x": ("x", random.choice(["f8", "i4"]), {"units": "degrees_east"}),
    }
    links = {}
    if random.random() < 0.5:
        variables["y_bnds"] = ("y nv", "f8", nan)
        variables["y"][2].update(random.choice([{}, {"bounds": "y_bnds"}]))
    if random.random() < 0.5:
        variables["time"] = ("time", "f8", {"units": "days since 2000-01-01", "climatology": "spans"})
        variables["spans"] = ("time nv", "f8", {})
    if random.random() < 0.5:
        variables["crs"] = (random.choice(["", "one"]), "i4", {"grid_mapping_name": "latitude_longitude"})
        links["grid_mapping"] = "crs"
    if random.random() < 0.5:
        variables["far"] = ("y x", "i2", {"units": "km", "_FillValue": -1})
        variables["site"] = ("x letter", "S1", {})
        variables["height"] = ("", "f8", {"units": "m"})
        links["coordinates"] = " ".join(random.sample(["far", "site", "height", "y", "absent"], 3))
    if random.random() < 0.5:
        variables["area"] = ("y x", "f4", {"units": "m2"})
        variables["seen"] = ("y x", "i2", {"units": "", "standard_name": "number_of_observations"})
        variables["state"] = ("x y", "i1", {"flag_values": np.int8([1, 2]), "flag_meanings": "good bad"})
        links |= {"cell_measures": "area: area", "ancillary_variables": "seen state"}
    if random.random() < 0.3:
        variables["lev"] = ("lev", "f8", {"formula_terms": "sigma: lev ps: ps ptop: top", "positive": "down"})
        variables |= {"ps": ("time y x", "f4", {}), "top": ("", "f4", {})}
    if is_modern and random.random() < 0.5:
        variables |= {"names": ("y", str, {}), "title": ("", str, {})}
    for number in range(random.randint(1, 3)):
        group = random.choice(["", "", "a/", "a/b/"]) if is_modern else ""
        dimensions = random.choice(["time y x", "time lev y x", "x y", *["y", "inner y x"] * bool(number)])
        dtype = random.choice(["f4", "f8", "i2", "i4", *["u2", "i8"] * is_modern])
        packing = random.choice(PACKINGS) if dtype == "i2" else {}
        attributes = {**links, **random.choice([{}, {"_FillValue": 99}, {"_FillValue": 99, **packing}])}
        variables[f"{group}v{number}"] = (dimensions, dtype, attributes)
    return dict(random.sample(list(variables.items()), len(variables)))


def write_drawn(random, path, version):
    sizes = {"time": 2, "lev": 3, "y": random.randint(2, 4), "x": 5, "nv": 2, "one": 1, "letter": 3, "spare": 7}
    unlimited = random.choice([(), ("time",), ("time", "lev") if version == "NETCDF4" else ()])
    with netCDF4.Dataset(path, "w", format=version) as file:
        file.setncatts(drawn_attributes(random))
        for name in random.sample(list(sizes), len(sizes)):
            file.createDimension(name, None if name in unlimited else sizes[name])
        if version == "NETCDF4" and random.random() < 0.3:
            file.createGroup("empty").setncatts(drawn_attributes(random))
        for key, (dimensions, dtype, attributes) in drawn_variables(random, version == "NETCDF4").items():
            folder, _, name = key.rpartition("/")
            group = file.createGroup(folder) if folder else file
            if "inner" in dimensions and "inner" not in group.dimensions:
                group.createDimension("inner", 2)
            attributes = {**attributes, **drawn_attributes(random)}
            stored = group.createVariable(
                name, dtype, dimensions.split(), fill_value=attributes.pop("_FillValue", None)
            )
            stored.setncatts(attributes)
            shape = [sizes.get(dimension, 2) for dimension in dimensions.split()]
            numbers = np.arange(int(np.prod(shape))).reshape(shape)
            if dtype in (str, "S1"):
                stored[...] = (numbers % 10).astype("S1" if dtype == "S1" else "U1")
            else:
                stored[...] = np.ma.masked_array(numbers, (numbers == 3) & ("_FillValue" in stored.ncattrs()))


def attributes_of(owner):
    return {name: repr(np.asarray(value)) for name, value in vars(owner).items()}


def seen_by_netcdf4(path):
    with netCDF4.Dataset(path) as file:
        seen = {"version": file.data_model}
        groups = [file]
        for group in groups:
            groups += group.groups.values()
            dimensions = [(name, len(each), each.isunlimited()) for name, each in group.dimensions.items()]
            seen[group.path] = attributes_of(group), dimensions, list(group.variables)
            for name, each in group.variables.items():
                values = np.ma.asarray(each[...]).tolist()
                seen[group.path, name] = str(each.dtype), each.dimensions, attributes_of(each), values
    return seen


@given(randoms)
def test_a_netcdf_file_comes_back_the_same(random):
    write_drawn(random, "x.nc", random.choice(VERSIONS))
    assert not succeed("max x.nc -k 1 -o y.nc").err
    assert seen_by_netcdf4("y.nc") == seen_by_netcdf4("x.nc")


@pytest.mark.parametrize("seed", range(6))
def test_a_store_of_xarray_comes_back_the_same(seed):
    write_drawn(Random(seed), "x.nc", "NETCDF4")
    with xarray.open_datatree("x.nc") as data:
        data.to_zarr("x.zarr", zarr_format=2 + seed % 2)
    assert not succeed("max x.zarr -k 1 -o y.zarr").err
    before, after = (xarray.open_datatree(name, engine="zarr") for name in ("x.zarr", "y.zarr"))
    after.attrs = {key: value for key, value in after.attrs.items() if key not in OWN_NAMES}
    xarray.testing.assert_identical(after, before)
    assert Path("y.zarr/zarr.json").exists() == Path("x.zarr/zarr.json").exists()
