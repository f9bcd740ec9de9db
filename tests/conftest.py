import asyncio
import ctypes
import os
import sys

import pytest
from hypothesis import HealthCheck, Phase, settings

from poolcli.engine import backend

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # Cases grow from a seed, which cannot shrink.
    max_examples=int(os.environ.get("POOLCLI_EXAMPLES", 200)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):

    class Restless(asyncio.DefaultEventLoopPolicy):
        """Under Wine 8 an event loop can miss another thread's call, and the zarr library then waits for ever."""

        def new_event_loop(self):
            def wake():
                loop.call_later(0.02, wake)

            loop = super().new_event_loop()
            wake()
            return loop

    asyncio.set_event_loop_policy(Restless())

    def pytest_runtest_setup(item):
        if "--cluster" in item.name:
            pytest.skip("a local Dask cluster hangs under Wine 8")


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="run only every Nth test, as a quick sample")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.getoption("every")]


@pytest.fixture(params=backend.available())
def engine(request, monkeypatch):
    """Runs a test on each set of kernels that is installed."""
    monkeypatch.setenv(backend.VARIABLE, request.param)
    backend.current.cache_clear()
    yield request.param
    backend.current.cache_clear()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POOLCLI_DEBUG", "1")
