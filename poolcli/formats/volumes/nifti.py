"""NIfTI, through nibabel. Its first voxel axis is the fastest, so the array is read with its axes reversed."""

import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...base import units
from ...base.errors import PoolError
from ...planning.layout import spacing_roles
from ..catalog import NIFTI, Format
from ..description import Channel, Description, Labels, Part, Spacing, ValueScale
from ..header import Array, Header, require_memory, require_numbers
from ..libraries import optional, quietly
from ..protocol import Codec, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import View, damaged
from ..world import World
from ..writing import CheckedFile, not_kept
from . import nifti_extensions
from .beside import files_beside
from .common import (
    BLOCK_BYTES,
    Move,
    VolumeSink,
    arranged,
    in_unit,
    is_gzipped,
    moves_of,
    own_world,
    read_start,
    source_of,
    world_of,
)
from .nifti_extensions import NiftiExtension

_AXES = "XYZTCIQ"
_SPACE_UNITS = {1: "m", 2: "mm", 3: "um"}
_TIME_UNITS = {8: "s", 16: "ms", 24: "us"}
_SPACES = {1: "scanner", 3: "Talairach", 4: "MNI"}  # The other codes of a transform do not say which.
# Codes of intent.
_LABELS, _NEURONAMES = 1002, 1003
_STATISTICS = range(2, 25)
_LONGEST_HEADER = 544  # That of version 2, with the four bytes that announce extensions.
_SLICE_TIMING = ("slice_code", "slice_start", "slice_end", "slice_duration")
_LONGEST_SIDE = 2**15 - 1  # In version 1.


def _library() -> Any:
    return optional("nibabel", "NIfTI")


def _with_suffix_in_either_case(path: Path, suffix: str) -> Path:
    """The file of this stem and suffix. The case of the path's own suffix is tried first."""
    spellings = (suffix.upper(), suffix) if path.suffix.isupper() else (suffix, suffix.upper())
    candidates = [path.with_suffix(spelling) for spelling in spellings]
    return next(filter(Path.exists, candidates), candidates[0])


def _files(path: Path) -> tuple[Path, Path]:
    """The file with the header and that with the values, which are one unless they are named .hdr and .img."""
    if path.suffix.lower() not in (".hdr", ".img"):
        return path, path
    header_file = _with_suffix_in_either_case(path, ".hdr")
    return (header_file, _with_suffix_in_either_case(path, ".img")) if header_file.exists() else (path, path)


def survey(path: Path, options: ReadOptions) -> Survey:
    files = _files(path)
    return Survey([*files, *files_beside(path, NIFTI)], "nii.gz" if is_gzipped(path) else "nii", image=files[1])


def _parsed(stored: bytes) -> Any:
    """The fixed part of a header."""
    version = _library().Nifti2Header if stored[4:6] in (b"n+", b"ni") else _library().Nifti1Header
    fields = version(stored[: version.sizeof_hdr], check=False)
    if fields["pixdim"][0] not in (1, -1):  # Many writers leave the sign of the third axis out.
        fields["pixdim"][0] = -1 if fields["pixdim"][0] < 0 else 1
    return fields


def _extensions(fields: Any, stored: bytes) -> list[NiftiExtension]:
    return nifti_extensions.unpacked(stored[fields.sizeof_hdr :], fields.endianness)


def _voxel_size(fields: Any) -> Array:
    """The size of a voxel as readers take it, even where a writer gave 0 or a sign."""
    steps = np.abs(fields["pixdim"][1:4])
    return np.where(steps > 0, steps, 1)


def _qform(fields: Any) -> Array:
    sound = fields.copy()
    sound["pixdim"][1:4] = _voxel_size(fields)
    names = ("quatern_b", "quatern_c", "quatern_d")
    length = math.hypot(*(fields[name] for name in names))
    if length > 1:  # The standard's own code takes this for half a turn.
        for name in names:
            sound[name] = float(fields[name]) / length
    return np.asarray(sound.get_qform())


def _affine(fields: Any) -> Array:
    if fields["sform_code"]:
        return np.asarray(fields.get_sform())
    return _qform(fields) if fields["qform_code"] else np.diag([*np.abs(fields["pixdim"][1:4]), 1.0])


def _describe(fields: Any, stored: bytes, axes: str, shape: tuple[int, ...]) -> Description:
    unit_codes = int(fields["xyzt_units"])
    intent = int(fields["intent_code"])
    space = _SPACE_UNITS.get(unit_codes & 0o7)
    time = _TIME_UNITS.get(unit_codes & 0o70)
    affine = _affine(fields)
    roles = spacing_roles(axes)
    if not np.isfinite(affine).all():
        raise damaged("NIfTI", "its orientation is not finite")
    is_placed = bool(fields["sform_code"] or fields["qform_code"])
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    is_upright = is_placed and np.allclose(affine[:3, :3], np.diag(steps), atol=1e-6 * steps.max())
    spacing = {
        role: Spacing(step, space, origin * is_upright, bool(origin and is_upright))
        for role, step, origin in zip("WHZ", steps.tolist(), affine[:, 3].tolist(), strict=False)
        if role in roles and step > 0
    }
    if "T" in roles and time and fields["pixdim"][4] > 0:
        spacing["T"] = Spacing(float(fields["pixdim"][4]), time, float(fields["toffset"]), bool(fields["toffset"]))
    extras = []
    if is_placed and not is_upright:
        extras.append("the orientation and position")
    if intent not in (0, _LABELS, _NEURONAMES):
        extras.append("the intent")
    if _extensions(fields, stored):
        extras.append("the NIfTI extensions")
    slope, offset = fields.get_slope_inter()
    scale = ValueScale(slope or 1.0, offset or 0.0)
    contrast = (float(fields["cal_min"]), float(fields["cal_max"]))
    return Description(
        axis_names=tuple(axes.lower()),
        spacing=spacing,
        world=world_of(NIFTI, stored, axes, shape, extras)._replace(
            affine=tuple(affine.flat) if is_placed else (),
            space=_SPACES.get(int(fields["sform_code"] or fields["qform_code"]), ""),
        ),
        scales=() if scale.is_identity else [scale],
        labels=Labels() if intent in (_LABELS, _NEURONAMES) else None,
        channels=[Channel(contrast=contrast)] if contrast[0] < contrast[1] and scale.is_identity else (),
    )


def open_source(path: Path, options: ReadOptions) -> Source:
    header_file, values_file = _files(path)
    stored = read_start(header_file, _LONGEST_HEADER)
    fields = _parsed(stored)
    is_single = header_file == values_file
    offset = max(fields.get_data_offset(), fields.single_vox_offset if is_single else 0)
    shape = fields.get_data_shape()[::-1]
    dtype = fields.get_data_dtype()
    if not 0 < fields["dim"][0] <= len(_AXES):
        raise damaged("NIfTI", f"its header gives {fields['dim'][0]} axes")
    axes = _AXES[: len(shape)][::-1]
    is_colour = dtype.names in (tuple("RGB"), tuple("RGBA"))
    if is_colour:
        header = Header((*shape, len(dtype)), "uint8", axes + "S", len(shape))
        dtype = np.dtype("uint8")
    else:
        require_numbers(dtype)
        header = Header(shape, dtype.name, axes)
    source = source_of(header, "NIfTI", values_file, offset, dtype)

    has_extensions = any(stored[fields.sizeof_hdr :][:1])
    length = (offset if is_single else header_file.stat().st_size) if has_extensions else fields.sizeof_hdr
    require_memory("the header of this file", length, options.budget)
    meta = _describe(fields, read_start(header_file, length), axes, shape)
    meta = replace(meta, beside=files_beside(path, NIFTI))
    if is_colour:
        alpha = "straight" if header.channels > 3 else None
        meta = replace(meta, colour="rgb", alpha=alpha, axis_names=(*axes.lower(), "s"), scales=())
    return View(source, replace(header, meta=meta))


def _move(fields: Any, moves: Mapping[str, Move]) -> None:
    """Give a header of the input the grid of the result. The rotation of its qform stays as it is."""
    move = np.diag([*(moves[role].size for role in "WHZ"), 1.0])
    move[:3, 3] = [moves[role].first_centre for role in "WHZ"]
    if fields["sform_code"]:
        fields["srow_x"], fields["srow_y"], fields["srow_z"] = (fields.get_sform() @ move)[:3]
    if fields["qform_code"]:
        fields["qoffset_x"], fields["qoffset_y"], fields["qoffset_z"] = (_qform(fields) @ move)[:3, 3]
    for axis, (role, step) in enumerate(zip("WHZ", _voxel_size(fields), strict=True), 1):
        if moves[role].size != 1:
            fields["pixdim"][axis] = step * moves[role].size
    if not moves["T"].is_unchanged:
        fields["toffset"] += fields["pixdim"][4] * moves["T"].first_centre
        fields["pixdim"][4] *= moves["T"].size
    slice_axis = fields.get_dim_info()[2]
    if moves["T"].size != 1 or not moves["WHZ"[2 if slice_axis is None else slice_axis]].is_unchanged:
        for name in _SLICE_TIMING:
            fields[name] = 0


def _place(fields: Any, header: Header) -> None:
    """Give a new header the spacing of another format."""
    spacing = header.meta.spacing
    known_units = [unit for role in "WHZ" if role in spacing and (unit := units.find(spacing[role].unit, False))]
    name, size = ("micron", 1e-6) if known_units and known_units[0].size < 1e-4 else ("mm", 1e-3)
    axes = [in_unit(spacing.get(role), size) or spacing.get(role, Spacing(1.0)) for role in "WHZ"]
    affine = np.diag([*(axis.step for axis in axes), 1.0])
    affine[:3, 3] = [axis.origin for axis in axes]
    fields.set_qform(affine, "aligned")
    fields.set_sform(affine, "aligned")
    time = in_unit(spacing.get("T"), 1, is_time=True)
    fields.set_xyzt_units(name if known_units else None, "sec" if time else None)
    time = time or spacing.get("T")
    if time:
        fields["pixdim"][4] = time.step
        fields["toffset"] = time.origin


class _Sink(VolumeSink):
    def __init__(self, file_format: Format, header: Header) -> None:
        super().__init__(file_format, header)
        self._is_packed = file_format.name.endswith(".gz")
        self.dtype = self.dtype.newbyteorder("<")
        kept = {Part.SPACING, Part.ORIGIN, Part.WORLD, Part.LABELS}
        if len(header.meta.scales) == 1:
            kept.add(Part.SCALE)
        if len(header.meta.channels) == 1:
            kept.add(Part.CONTRAST)
        self.keeps = frozenset(kept)
        self._world = own_world(header.meta, NIFTI)
        self._extensions: list[NiftiExtension] = []
        if self._world:
            self.notes = not_kept(self._sort_out(self._world))

    def _sort_out(self, world: World) -> list[str]:
        """Take the extensions that still hold, and name all that does not."""
        fields = _parsed(world.header)
        moves = moves_of(self.header)
        lost = []
        for extension in _extensions(fields, world.header):
            if name := nifti_extensions.name_if_stale(extension, moves):
                lost.append(f"the {name} extension, which describes the old voxels")
            else:
                self._extensions.append(extension)
        if not world.affine and any(abs(moves[role].edge) >= moves[role].size for role in "WHZ"):
            lost.append("the place of its first voxel, since the input has no orientation")
        if fields["intent_code"] in _STATISTICS and not world.keeps_scale:
            lost.append("the intent, since the values are no longer that statistic")
        return list(dict.fromkeys(lost))

    def start(self) -> bytes:
        header = self.header
        meta = self.header.meta
        library = _library()
        sizes = dict(zip(header.axes or "", header.shape, strict=True))
        shape = [sizes.get(letter, 1) for letter in _AXES[: 1 + max(_AXES.find(letter) for letter in sizes)]]
        fields = (
            _parsed(self._world.header).as_byteswapped("<") if self._world else library.Nifti1Header(endianness="<")
        )
        if max(shape) > _LONGEST_SIDE and fields.sizeof_hdr == library.Nifti1Header.sizeof_hdr:
            fields = library.Nifti2Header.from_header(fields, check=False)
            fields["sizeof_hdr"] = fields.sizeof_hdr
        with quietly(), np.errstate(all="ignore"):
            if self._world:
                _move(fields, moves_of(header))
            else:
                _place(fields, header)
            steps = fields["pixdim"].copy()
            if fields.get_data_shape() != tuple(shape):
                fields.set_data_shape(shape)
        extensions = nifti_extensions.packed(self._extensions)
        fields["pixdim"] = steps
        fields["magic"] = fields.single_magic
        fields["vox_offset"] = fields.sizeof_hdr + len(extensions)
        fields.set_data_dtype({3: "RGB", 4: "RGBA"}.get(sizes.get("S", 1), self.dtype))
        fields.set_slope_inter(*(meta.scales[0][:2] if len(meta.scales) == 1 else (1, 0)))
        if len(meta.channels) == 1:
            fields["cal_min"], fields["cal_max"] = meta.channels[0].contrast or (0, 0)
        elif not (self._world and self._world.keeps_scale):
            fields["cal_min"] = fields["cal_max"] = 0
        self._set_intent(fields)
        return bytes(fields.binaryblock + extensions)

    def _set_intent(self, fields: Any) -> None:
        says_labels = fields["intent_code"] in (_LABELS, _NEURONAMES)
        if says_labels != (self.header.meta.labels is not None):
            fields["intent_code"] = 0 if says_labels else _LABELS
        elif fields["intent_code"] in _STATISTICS and self._world and not self._world.keeps_scale:
            fields.set_intent("none")

    def finish(self) -> None:
        if not self._is_packed:
            return
        from isal import igzip

        plain = self.array.path.rename(self.array.path.with_suffix(".raw"))
        with (
            plain.open("rb") as values,
            CheckedFile(self.array.path) as file,
            igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed,
        ):
            shutil.copyfileobj(values, packed, BLOCK_BYTES)


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    _library()
    if "I" in (header.axes or "") and own_world(header.meta, NIFTI):  # Only NIfTI has a name for a sixth axis.
        if header.axes != _AXES[: len(header.shape)][::-1]:
            raise PoolError("NIfTI of over five axes is written only in its own order", "write .zarr or .npy")
        sink = _Sink(file_format, header)
        sink.keeps |= {Part.AXES}
        return sink
    is_rgb = header.meta.colour == "rgb" and header.dtype == "uint8" and header.channels in (3, 4)
    return arranged(file_format, header, "CTZ", partial(_Sink, file_format), is_rgb)


CODEC = Codec(open_source, sink_for, survey)
