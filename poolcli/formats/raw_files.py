"""Files that another file names as its bare bytes, as a VRT's raw band and HDF5's external storage do."""

from pathlib import Path

from ..base.errors import PoolError


def is_beside(raw: Path, owner: Path) -> bool:
    """Whether a file lies in the owner's folder or below it, once links are followed."""
    return raw.resolve().is_relative_to(owner.resolve().parent)


def require_usable(raw: Path, owner: Path, least_bytes: int) -> None:
    """Any file at all can be read as bytes, so one that lies elsewhere could be a secret that the result gives away."""
    if not is_beside(raw, owner):
        raise PoolError(
            f"{owner.name} names {raw} as its raw bytes, and those are taken only from beside or below it",
            f"if you trust it, put that file beside {owner.name} and name it there",
        )
    if not raw.is_file():
        raise PoolError(f"the values lie in {raw}, which is missing", f"put it beside {owner.name}")
    size = raw.stat().st_size
    if size < least_bytes:
        raise PoolError(
            f"the values lie in {raw}, which is cut short: it has {size:,} of {least_bytes:,} bytes",
            "copy, download or export it again",
        )
