"""The one check of a call's files. It sees all that is read and all that is written, before any work."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...base.errors import UsageError, counted
from ...formats.catalog import HDF5
from ...formats.zarr.ownership import stranger_in
from . import names
from .inputs import resolved
from .outputs import IfExists, Output
from .watching import entries_under

_Identity = tuple[int, int] | str


def _identity(path: Path) -> _Identity | None:
    """A key that is equal for all names of one file: links, other letter cases, and other mounts."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network and cloud drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else names.folded(resolved(path))


def _folders_above(paths: Iterable[Path]) -> dict[Path, Path]:
    """Every folder that holds one of these paths at any depth, with one such path."""
    return {
        folder: path for parent, path in {p.parent: p for p in paths}.items() for folder in (parent, *parent.parents)
    }


def require_safe(written: Sequence[tuple[Output, str]], read: Iterable[Path]) -> None:
    """Refuse a call that could lose a file. Each output comes with the name of what it is for."""
    outputs = [output for output, _ in written]
    _require_distinct_folders(outputs)
    existing = [output for output in outputs if output.exists]
    _require_apart_from_inputs(outputs, existing, set(read))
    _require_apart_from_each_other(written)
    for output in existing:
        require_replaceable(output)
    if unasked := [output for output in existing if output.if_exists is IfExists.REFUSE]:
        more = f" (and {counted(len(unasked) - 1, 'other result')})" if len(unasked) > 1 else ""
        way_out = "--skip-existing to keep it" if unasked[0].kind else "choose another name"
        raise UsageError(f"{unasked[0].label} exists already{more}", f"add --overwrite to replace it, or {way_out}")
    for output in outputs:
        if output.sidecars and not output.exists:
            raise UsageError(
                f"{output.sidecars[0].label} is left from another file, and GDAL would take it for the result's",
                "remove it, or choose another name",
            )


def _require_distinct_folders(outputs: Sequence[Output]) -> None:
    spellings: dict[str, str] = {}
    for output in outputs:
        if output.is_crop:  # Two classes must not be mixed in one folder.
            for folder in output.label.parents:
                if (other := spellings.setdefault(names.folded(folder), str(folder))) != str(folder):
                    raise UsageError(
                        f"{other} and {folder} differ only in case, so here they would be one folder",
                        "spell the labels alike, or put {label} in the name of the file",
                    )


def _require_apart_from_inputs(outputs: Sequence[Output], existing: Sequence[Output], read: set[Path]) -> None:
    if existing:  # Links in a store can lead to data outside it.
        stores = [path for path in read if path.is_dir()]
        read |= {Path(entry.path) for store in stores for entry in entries_under(store) if entry.is_symlink()}
    inputs = set(map(_identity, read)) - {None}
    for output in existing:
        if _identity(output.path) in inputs:
            raise UsageError(f"{output.label} is an input, and an input is never replaced", "write elsewhere with -o")
    for folder, path in _folders_above(output.path for output in outputs).items():
        if _identity(folder) in inputs:
            raise UsageError(f"{path} lies within an input, and an input is never replaced", "write elsewhere with -o")
    if folders := [output for output in existing if output.path.is_dir()]:
        holding_inputs = set(map(_identity, _folders_above(map(resolved, read))))
        for output in folders:
            if _identity(output.path) in holding_inputs:
                raise UsageError(f"{output.label} holds an input, so it is not replaced", "choose another name")


def _require_apart_from_each_other(written: Sequence[tuple[Output, str]]) -> None:
    owners: dict[str, str] = {}
    for output, owner in written:
        name = names.folded(output.path)
        if owners.get(name) == owner:
            raise UsageError(
                f"two results of {owner} would both be written to {output.label}",
                "put {index} in the name" if output.is_crop else "give them different names",
            )
        if name in owners:
            raise UsageError(
                f"{owners[name]} and {owner} would both be written to {output.label}",
                "rename one, run them apart, or give their parent folder with -r",
                *(["for crops, you can also put {folder} and {stem} in the name"] if output.is_crop else []),
            )
        owners[name] = owner
    for folder, path in _folders_above(output.path for output, _ in written).items():
        if names.folded(folder) in owners:
            raise UsageError(f"{path} would be written inside another result, {folder}", "choose another name")


def _is_read_only(path: Path) -> bool:
    """Whether a file, or any part of a store, is protected. The modes count even for root, who could write it."""
    parts = [path, *(Path(entry.path) for entry in entries_under(path))]
    return any(not (part.stat().st_mode & 0o222 and os.access(part, os.W_OK)) for part in parts if part.exists())


def require_replaceable(output: Output) -> None:
    """Refuse what exists at an output's place, unless it is of the kind that the output is."""
    path = output.path
    is_store = output.kind is not None and output.kind.is_store
    if output.if_exists is not IfExists.KEEP and _is_read_only(path):
        raise UsageError(f"{output.label} is read-only, so it is not replaced", "choose another name")
    if path.is_dir():
        if not is_store:
            raise UsageError(f"{output.label} is a folder, so it is not replaced", "choose another name")
        if stranger := stranger_in(path):
            raise UsageError(
                f"{output.label} holds other data, such as {stranger.relative_to(path)}, so it is not replaced",
                "choose another name",
            )
    elif is_store:
        raise UsageError(f"{output.label} is a file and not a store, so it is not replaced", "choose another name")
    elif not path.is_file():
        raise UsageError(f"{output.label} is not a regular file", "use -o - to write down a pipe")


def require_no_lost_array(output: Output, staged: Path | None) -> None:
    """People expect an array to be added to an HDF5 file. So one with several gives way only to one with them all."""
    if output.kind and output.kind.name == HDF5.name and output.if_exists is not IfExists.KEEP and output.exists:
        from ...formats.datasets.hdf5 import array_lost_by_replacing

        other = array_lost_by_replacing(output.path, staged)
        if other:
            raise UsageError(
                f"{output.label} holds other data, such as {other}, so it is not replaced", "choose another name"
            )
