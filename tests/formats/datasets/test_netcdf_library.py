"""What the NetCDF library cannot be trusted with: damaged classic files, threads, forks and odd names."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given, settings

from poolcli import PoolError
from poolcli.formats.datasets.classic import require_whole

from mutation import assert_survives, mutations
from strategies import randoms
from support import refuse, succeed

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
MARK = 0x11  # Every byte of every value.


def write(path, version, variables, records=3):
    with netCDF4.Dataset(path, "w", format=version) as file:
        file.title = "é"
        for name, size in (("time", None), ("y", 5), ("x", 7)):
            file.createDimension(name, size)
        for number, (dtype, dimensions) in enumerate(variables):
            variable = file.createVariable(f"v{number}", dtype, dimensions)
            variable.levels = np.int16([1, 2, 3])
            shape = [records if name == "time" else file.dimensions[name].size for name in dimensions]
            variable[...] = np.full((*shape, variable.dtype.itemsize), MARK, "u1").view(dtype)[..., 0]


@settings(max_examples=max(settings().max_examples // 5, 10))
@given(randoms)
def test_a_classic_file_is_whole_just_if_it_has_its_last_value(random):
    choices = [("time", "y", "x"), ("time", "x"), ("time",), ("y", "x")]
    drawn = [(random.choice(["i1", "i2", "f4", "f8"]), random.choice(choices)) for _ in range(random.randrange(3))]
    write("x.nc", random.choice(CLASSIC), [("i2", ("y",)), *drawn], records=random.randrange(4))
    end = Path("x.nc").read_bytes().rindex(MARK) + 1
    os.truncate("x.nc", end)
    require_whole(Path("x.nc"))
    os.truncate("x.nc", random.choice([end - 1, random.randrange(end)]))
    with pytest.raises(PoolError, match="truncated"):
        require_whole(Path("x.nc"))


def test_lost_records_are_not_read_as_zeros():
    write("x.nc", CLASSIC[0], [("i2", ("time", "y", "x"))] * 2, records=365)
    os.truncate("x.nc", Path("x.nc").stat().st_size - 1000)
    refuse("min x.nc -k 2 -o y.nc", "truncated")


@pytest.mark.parametrize("version", [CLASSIC[0], CLASSIC[2]])
def test_a_damaged_header_gets_a_clear_error(version):
    write("x.nc", version, [("i2", ("time", "y", "x")), ("f4", ("y", "x"))])
    sound = Path("x.nc").read_bytes()
    assert_survives("x.nc", mutations(sound, range(sound.index(bytes([MARK] * 8))), "big"))


BESIDE_A_THREAD = """
import os, signal, threading, poolcli, xarray
def pool(output):
    poolcli.files.pool("x.nc", "max", 2, output=output, overwrite=True)
pool("y.nc")
other = xarray.open_dataset("other.nc", cache=False)
def read():
    try:
        while True:
            other.v0.values
    finally:
        os._exit(3)
threading.Thread(target=read, daemon=True).start()
for _ in range(5):
    pool("y.nc")
    if hasattr(os, "fork"):
        if not os.fork():
            signal.alarm(60)  # A child that waits for ever must not outlive the test.
            pool("child.nc")
            os._exit(0)
        assert os.wait()[1] == 0
os._exit(0)
"""


def test_a_call_runs_beside_xarray_and_after_a_fork():
    for path in ("x.nc", "other.nc"):
        write(path, "NETCDF4", [("f4", ("time", "y", "x"))] * 3)
    done = subprocess.run([sys.executable, "-c", BESIDE_A_THREAD], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_attributes_that_netcdf_refuses_are_kept_in_another_form():
    stated = {"ms/frame": 3, "ms_frame": 4, "#": 5, "end ": 6, "eye": np.eye(2, dtype=int), "half": np.float16(0.5)}
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("v", data=np.ones((2, 4))).attrs.update(stated)
    assert "'ms/frame'" in succeed("avg x.h5 -k 2 -o y.nc").err
    with netCDF4.Dataset("y.nc") as file:
        want = {"_ms_frame": 3, "ms_frame": 4, "_": 5, "end_": 6, "eye": "[[1, 0], [0, 1]]", "half": 0.5}
        assert vars(file["v"]).items() >= want.items()


def test_a_name_of_zeros_is_damage():
    write("x.nc", CLASSIC[0], [("i2", ("y", "x"))] * 2)
    Path("x.nc").write_bytes(Path("x.nc").read_bytes().replace(b"v1", bytes(2)))
    refuse("max x.nc -k 2 -o y.nc", "impossible name")
