"""The commands as functions, with their flags as keywords: `poolcli.files.pool("scans/", "avg", 2, output="out/")`."""

from .api.files import check, explain, info, pool, pyramid, roi, zonal

__all__ = ["check", "explain", "info", "pool", "pyramid", "roi", "zonal"]
