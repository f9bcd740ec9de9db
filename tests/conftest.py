import os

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


@pytest.fixture(params=backend.available())
def engine(request, monkeypatch):
    """Runs a test on each set of kernels that is installed."""
    monkeypatch.setenv(backend.VARIABLE, request.param)
    return request.param


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POOLCLI_DEBUG", "1")
