"""Make the NetCDF and NIfTI samples. Run it from this folder, with the extra `all` installed."""

import nibabel
import numpy as np
import xarray


def weather() -> xarray.Dataset:
    random = np.random.default_rng(0)
    lat, lon, hours = np.arange(-87.5, 90, 5), np.arange(2.5, 360, 5), np.arange(0, 48, 6)
    north, east, time = np.radians(lat)[:, None], np.radians(lon), hours[:, None, None]
    is_land = np.sin(2 * east) * np.cos(3 * north) + 0.3 * np.sin(5 * east + north) > 0.3
    heat = 245 + 55 * np.cos(north) + (1 + 5 * is_land) * np.sin(east + np.pi * time / 12)
    rain = random.exponential(0.002, heat.shape) * (random.random(heat.shape) < 0.3)
    cells = ("time", "lat", "lon")
    data = xarray.Dataset(
        {
            "t2m": (cells, heat, {"long_name": "temperature at 2 m", "units": "K"}),
            "tp": (cells, rain.astype("float32"), {"long_name": "precipitation", "units": "m"}),
            "surface": (
                cells[1:],
                is_land.astype("int8"),
                {"flag_values": np.int8([0, 1]), "flag_meanings": "sea land"},
            ),
            "lat_bnds": (("lat", "nv"), lat[:, None] + [-2.5, 2.5]),
            "lon_bnds": (("lon", "nv"), lon[:, None] + [-2.5, 2.5]),
        },
        {
            "time": ("time", hours, {"units": "hours since 2020-01-01"}),
            "lat": ("lat", lat, {"units": "degrees_north", "bounds": "lat_bnds"}),
            "lon": ("lon", lon, {"units": "degrees_east", "bounds": "lon_bnds"}),
        },
        {"title": "Made-up weather", "Conventions": "CF-1.8"},
    )
    data.t2m.encoding = {
        "dtype": "int16",
        "scale_factor": 0.01,
        "add_offset": 273.15,
        "_FillValue": -32767,
        "zlib": True,
    }
    data.tp.encoding = {"zlib": True}
    return data


def head() -> nibabel.Nifti1Image:
    x, y, z = np.ogrid[-1:1:48j, -1:1:56j, -1:1:24j]
    radius = np.sqrt((x / 0.8) ** 2 + (y / 0.9) ** 2 + (z / 0.9) ** 2)
    values = np.select(
        [radius < 0.25, radius < 0.85, radius < 1], [200, 600 + 150 * np.sin(9 * x) * np.cos(9 * y), 1000]
    )
    tilt = nibabel.eulerangles.euler2mat(x=0.2) * [4, 4, 8]
    image = nibabel.Nifti1Image(values.astype("int16"), nibabel.affines.from_matvec(tilt, [-94, -90, -112]))
    image.header.set_xyzt_units("mm")
    return image


def study() -> dict[str, nibabel.Nifti1Image]:
    """A series in which each quarter of a brain has its own rhythm, its mask, and an atlas of the quarters."""
    x, y, z = np.ogrid[-66:67:12, -78:79:12, -66:67:12]
    is_brain = (x / 62) ** 2 + (y / 75) ** 2 + (z / 58) ** 2 < 1
    quarters = 1 + (x > 0) + 2 * (y > 0) + 0 * z
    series = is_brain[..., None] * (800 + 40 * np.sin(quarters[..., None] * np.arange(10) / 2))
    coarse = nibabel.affines.from_matvec(np.diag([12.0, 12, 12]), [-66, -78, -66])
    mirrored = nibabel.affines.from_matvec(np.diag([-4.0, 4, 4]), [70, -82, -70])
    images = {
        "bold": nibabel.Nifti1Image(series.astype("int16"), coarse),
        "brain": nibabel.Nifti1Image(is_brain.astype("uint8"), coarse),
        "atlas": nibabel.Nifti1Image(np.kron(quarters[::-1], np.ones((3, 3, 3))).astype("uint8"), mirrored),
    }
    for image in images.values():
        image.header.set_xyzt_units("mm", "sec")
    return images


if __name__ == "__main__":
    weather().to_netcdf("weather.nc")
    head().to_filename("head.nii.gz")
    for name, image in study().items():
        image.to_filename(f"{name}.nii.gz")
