"""The variables whose values go round a circle, by their exact names. Most are CF's standard names."""

import math

from ..description import Description

_EAST = ("degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee")
_OF_WAVES = """
    primary_swell_wave_from_direction secondary_swell_wave_from_direction tertiary_swell_wave_from_direction
    swell_wave_from_direction wind_wave_from_direction wave_from_direction
""".split()
_DIRECTIONS = {
    *(f"sea_surface_{name}" for name in _OF_WAVES),
    *(f"sea_surface_{name}_at_variance_spectral_density_maximum" for name in _OF_WAVES),
    *"""
    longitude grid_longitude wind_from_direction wind_to_direction wind_gust_from_direction
    to_direction_of_air_velocity_relative_to_sea_water to_direction_of_surface_downward_stress
    sea_surface_wave_to_direction sea_surface_swell_wave_to_direction sea_surface_wind_wave_to_direction
    sea_surface_wave_mean_from_direction sea_surface_wave_principal_from_direction
    sea_surface_wave_stokes_drift_to_direction sea_surface_mean_square_upwave_slope_direction
    direction_of_swell_wave_velocity direction_of_wind_wave_velocity
    sea_water_from_direction sea_water_to_direction direction_of_sea_water_velocity
    sea_water_velocity_from_direction sea_water_velocity_to_direction sea_water_velocity_to_direction_at_sea_floor
    sea_water_velocity_to_direction_due_to_ekman_drift sea_water_velocity_to_direction_due_to_tides
    direction_of_sea_ice_displacement direction_of_sea_ice_velocity ground_slope_direction
    direction_of_radial_vector_away_from_instrument direction_of_radial_vector_toward_instrument
    solar_azimuth_angle sensor_azimuth_angle platform_azimuth_angle
    relative_platform_azimuth_angle relative_sensor_azimuth_angle
    angle_of_rotation_from_solar_azimuth_to_platform_azimuth
    angle_of_rotation_from_east_to_x angle_of_rotation_from_east_to_y platform_course platform_orientation
    ray_azimuth_angle beam_azimuth_angle
    """.split(),  # The last two are CfRadial's.
}


# Scatterometers, buoys and ECMWF's waves often go without a standard name.
_USUAL_NAMES = ("wind_dir", "wind_direction", "winddir", "wdir", "model_dir", "mwd", "mdts", "mdww")
_DEGREES = ("deg", "degree", "degrees", "degree true", "degrees_true", "degree_true", "degt")


def full_turn(standard_name: object, unit: object) -> float | None:
    """The size of the circle in this unit, if the name is that of a direction or a longitude."""
    if str(standard_name).strip() not in _DIRECTIONS and str(unit).strip().lower() not in _EAST:
        return None
    return math.tau if str(unit).lower() in ("rad", "radian", "radians") else 360.0


def full_turn_of(meta: Description) -> float | None:
    """Codes for the points of the compass are labels, and no angles."""
    if meta.labels is not None:
        return None
    unit = meta.scales[0].unit if meta.scales else None
    if str(meta.name).lower() in _USUAL_NAMES and str(unit).lower() in _DEGREES:
        return 360.0
    return full_turn(meta.attributes.get("standard_name"), unit)
