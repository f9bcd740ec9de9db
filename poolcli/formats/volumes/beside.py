"""The small files that lie beside a scan under its name: gradients, BIDS's JSON and tilt angles."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..catalog import MRC, NIFTI, Format, split_name
from ..header import Header
from .common import Move, moves_of

_ENDINGS = {NIFTI.title: (".bval", ".bvec", ".bvals", ".bvecs", ".json"), MRC.title: (".tlt", ".rawtlt")}
_VOXEL_AXES = {"i": "W", "j": "H", "k": "Z"}  # In BIDS's words.
_FOR_EACH_VOLUME = ("VolumeTiming", "FrameTimesStart", "FrameDuration", "DecayCorrectionFactor", "FrameReferenceTime")


class Copy(NamedTuple):
    content: bytes | None  # None if the file no longer holds.
    lost: list[str]


def copied_with(path: Path, file_format: Format) -> list[Path]:
    """The files beside a scan that a result in the same format can have too."""
    stem = split_name(path)[0].removesuffix(".img").removesuffix(".hdr")
    candidates = (path.with_name(stem + ending) for ending in _ENDINGS.get(file_format.title, ()))
    return [candidate for candidate in candidates if candidate.is_file()]


def files_beside(path: Path, file_format: Format) -> tuple[Path, ...]:
    log = path.with_name(f"{path.name}.mdoc")  # SerialEM's, which is full of the old pixels.
    return (*copied_with(path, file_format), *([log] if file_format is MRC and log.is_file() else []))


def copy_for(path: Path, result: Header) -> Copy:
    """What a file says of the result. All but JSON have an entry for each volume or image of a series."""
    moves = moves_of(result)
    content = path.read_bytes()
    if path.suffix == ".json":
        return _moved_json(path.name, content, moves)
    is_mrc = path.suffix in _ENDINGS[MRC.title]
    if all(moves[role].is_unchanged for role in ("TZ" if is_mrc else "TC")):
        return Copy(content, [])
    return Copy(None, [f"{path.name}, whose series is pooled"])


def _moved_json(name: str, content: bytes, moves: Mapping[str, Move]) -> Copy:
    try:
        old = json.loads(content)
    except (ValueError, RecursionError):
        old = None
    if not isinstance(old, dict):
        return Copy(content, [])
    slices = moves[_VOXEL_AXES.get(str(old.get("SliceEncodingDirection"))[:1], "Z")]
    phase_role = _VOXEL_AXES.get(str(old.get("PhaseEncodingDirection", old.get("PhaseEncodingAxis")))[:1])
    stale = [] if moves["T"].is_unchanged else [*_FOR_EACH_VOLUME]
    if not (slices.is_unchanged and moves["T"].is_unchanged):
        stale.append("SliceTiming")
    factors = {"RepetitionTime": moves["T"].size, "SliceThickness": slices.size, "SpacingBetweenSlices": slices.size}
    if phase_role:  # Distortions are reckoned in voxels along this axis.
        phase = moves[phase_role]
        factors["EffectiveEchoSpacing"] = phase.size
    new: dict[str, Any] = {key: value for key, value in old.items() if key not in stale}
    for key, factor in factors.items():
        if isinstance(new.get(key), int | float) and factor != 1:
            new[key] *= factor
    if phase_role and "ReconMatrixPE" in new and not phase.is_unchanged:
        new["ReconMatrixPE"] = phase.length
    if new == old:
        return Copy(content, [])
    text = json.dumps(new, indent=2) + "\n"
    return Copy(text.encode(), [f"{key} in {name}" for key in stale if key in old])
