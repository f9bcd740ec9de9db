"""NIfTI, through nibabel. Its first voxel axis is the fastest, so the array is read with its axes reversed."""

import gzip
import io
import shutil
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
from ..header import Header, require_numbers
from ..libraries import optional, quietly
from ..protocol import Codec, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import with_unread
from ..writing import CheckedFile
from .common import BLOCK_BYTES, VolumeSink, arranged, first_centre, in_unit, is_gzipped, own_world, source_of, world_of

_AXES = "XYZTCIQ"
_UNITS = {"meter": "m", "mm": "mm", "micron": "um", "sec": "s", "msec": "ms", "usec": "us"}
_LABELS, _VECTORS = 1002, (1005, 1006, 1007)  # Codes of intent.
_SLICE_TIMING = ("slice_code", "slice_start", "slice_end", "slice_duration")
_LONGEST_SIDE = 2**15 - 1  # In version 1.


def _library() -> Any:
    return optional("nibabel", "NIfTI")


def _files(path: Path) -> tuple[Path, Path]:
    """The file with the header and that with the values, which are one unless they are named .hdr and .img."""
    if (
        path.suffix.lower() not in (".hdr", ".img")
        or not (pair := [path.with_suffix(end) for end in (".hdr", ".img")])[0].exists()
    ):
        return path, path
    return pair[0], pair[1]


def survey(path: Path, options: ReadOptions) -> Survey:
    return Survey(_files(path), "nii.gz" if is_gzipped(path) else "nii", image=_files(path)[1])


def _parsed(file: Any) -> Any:
    is_second = file.read(8)[4:6] in (b"n+", b"ni")
    file.seek(0)
    return (_library().Nifti2Header if is_second else _library().Nifti1Header).from_fileobj(file, check=False)


def _describe(said: Any, axes: str) -> Description:
    space, time = map(_UNITS.get, said.get_xyzt_units())
    affine, roles = said.get_best_affine(), spacing_roles(axes)
    is_placed = bool(said["sform_code"] or said["qform_code"])
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    is_upright = is_placed and np.allclose(affine[:3, :3], np.diag(steps), atol=1e-6 * steps.max())
    spacing = {
        role: Spacing(step, space, origin * is_upright, bool(origin and is_upright))
        for role, step, origin in zip("WHZ", steps.tolist(), affine[:, 3].tolist(), strict=False)
        if role in roles and step > 0
    }
    if "T" in roles and time and said["pixdim"][4] > 0:
        spacing["T"] = Spacing(float(said["pixdim"][4]), time, float(said["toffset"]), bool(said["toffset"]))
    extras = ["the orientation and position"] if is_placed and not is_upright else []
    extras += ["the intent"] if said["intent_code"] not in (0, _LABELS) else []
    slope, offset = said.get_slope_inter()
    scale, contrast = ValueScale(slope or 1.0, offset or 0.0), (float(said["cal_min"]), float(said["cal_max"]))
    meta = Description(
        axis_names=tuple(axes.lower()),
        spacing=spacing,
        world=world_of(NIFTI, said.binaryblock, axes, extras)._replace(affine=tuple(affine.flat) if is_placed else ()),
        scales=() if scale.is_identity else [scale],
        labels=Labels() if said["intent_code"] == _LABELS else None,
        channels=[Channel(contrast=contrast)] if contrast[0] < contrast[1] and scale.is_identity else (),
    )
    return with_unread(meta, [own.get_code() for own in said.extensions], "NIfTI extension")


def open_source(path: Path, options: ReadOptions) -> Source:
    first, values = _files(path)
    with (gzip.open if is_gzipped(first) else open)(first, "rb") as file:
        said = _parsed(file)
    shape, dtype = said.get_data_shape()[::-1], said.get_data_dtype()
    axes = _AXES[: len(shape)][::-1]
    header = Header(shape, dtype.name, axes, meta=_describe(said, axes))
    if dtype.names in (tuple("RGB"), tuple("RGBA")):
        meta = replace(
            header.meta,
            colour="rgb",
            alpha="straight" if len(dtype) > 3 else None,
            axis_names=(*axes.lower(), "s"),
            scales=(),
        )
        header, dtype = Header((*shape, len(dtype)), "uint8", axes + "S", len(shape), meta), np.dtype("uint8")
    require_numbers(dtype)
    if "C" in axes and said["intent_code"] in _VECTORS:
        header = replace(header, notes=("the vectors are pooled as they are, and not scaled to the new voxels",))
    least = said.single_vox_offset if first == values else 0
    return source_of(header, "NIfTI", values, max(said.get_data_offset(), least), dtype)


def _moved(said: Any, header: Header) -> None:
    """Give a header of the input the grid of the result."""
    world = header.meta.world
    assert world is not None
    sizes = [world.grid.get(role, (1.0, 0.0))[0] for role in "WHZT"]
    move = np.diag([*sizes[:3], 1.0])
    move[:3, 3] = [first_centre(world, role) for role in "WHZ"]
    (sform, s_code), (qform, q_code) = said.get_sform(coded=True), said.get_qform(coded=True)
    if not (s_code or q_code):
        sform, s_code = said.get_best_affine(), "aligned"
    said["toffset"] += said["pixdim"][4] * first_centre(world, "T")
    said["pixdim"][1:5] *= sizes
    if s_code:
        said.set_sform(sform @ move, s_code)
    if q_code:
        said.set_qform(qform @ move, q_code)
    slices = said.get_dim_info()[2]
    if sizes[3] != 1 or world.grid.get("WHZ"[2 if slices is None else slices]) != (1, 0):
        for name in _SLICE_TIMING:
            said[name] = 0


def _placed(said: Any, header: Header) -> None:
    """Give a new header the spacing of another format."""
    spacing = header.meta.spacing
    found = [unit for role in "WHZ" if role in spacing and (unit := units.find(spacing[role].unit, False))]
    name, size = ("micron", 1e-6) if found and found[0].size < 1e-4 else ("mm", 1e-3)
    axes = [in_unit(spacing.get(role), size) or spacing.get(role, Spacing(1.0)) for role in "WHZ"]
    affine = np.diag([*(axis.step for axis in axes), 1.0])
    affine[:3, 3] = [axis.origin for axis in axes]
    said.set_qform(affine, "aligned")
    said.set_sform(affine, "aligned")
    time = in_unit(spacing.get("T"), 1, is_time=True)
    said.set_xyzt_units(name if found else None, time and "sec")
    if time := time or spacing.get("T"):
        said["pixdim"][4], said["toffset"] = time.step, time.origin


class _Sink(VolumeSink):
    def __init__(self, kind: Format, header: Header) -> None:
        super().__init__(kind, header)
        self._is_packed, self.dtype = kind.name.endswith(".gz"), self.dtype.newbyteorder("<")
        kept = {Part.SPACING, Part.ORIGIN, Part.WORLD, Part.LABELS}
        kept |= {Part.SCALE} if len(header.meta.scales) == 1 else set()
        self.keeps = frozenset(kept | ({Part.CONTRAST} if len(header.meta.channels) == 1 else set()))

    def start(self) -> bytes:
        header, meta, library = self.header, self.header.meta, _library()
        sizes = dict(zip(header.axes or "", header.shape, strict=True))
        shape = [sizes.get(letter, 1) for letter in _AXES[: 1 + max(_AXES.find(letter) for letter in sizes)]]
        if world := own_world(meta, NIFTI):
            said = _parsed(io.BytesIO(world.header + bytes(4))).as_byteswapped("<")
        else:
            said = library.Nifti1Header(endianness="<")
        if max(shape) > _LONGEST_SIDE:
            said = library.Nifti2Header.from_header(said)
        with quietly():
            (_moved if world else _placed)(said, header)
            steps = said["pixdim"].copy()
            said.set_data_shape(shape)
        said["pixdim"], said["magic"], said["vox_offset"] = steps, said.single_magic, said.single_vox_offset
        said.set_data_dtype({3: "RGB", 4: "RGBA"}.get(sizes.get("S", 1), self.dtype))
        said.set_slope_inter(*(meta.scales[0][:2] if len(meta.scales) == 1 else (1, 0)))
        said["cal_min"], said["cal_max"] = (len(meta.channels) == 1 and meta.channels[0].contrast) or (0, 0)
        if meta.labels is not None or said["intent_code"] == _LABELS:
            said["intent_code"] = _LABELS if meta.labels is not None else 0
        return bytes(said.binaryblock + bytes(4))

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


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    _library()
    if {"I", "Q"} & set(header.axes or "") and header.meta.world:
        raise PoolError("poolcli writes NIfTI of at most five axes", "write .zarr or .npy")
    is_rgb = header.meta.colour == "rgb" and header.dtype == "uint8" and header.channels in (3, 4)
    return arranged(kind, header, "CTZ", partial(_Sink, kind), is_rgb)


CODEC = Codec(open_source, sink_for, survey)
