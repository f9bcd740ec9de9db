"""A real Dask scheduler and worker processes, all on loopback."""

import http.client
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from distributed import Client
from PIL import Image

from poolcli.formats.protocol import Member, ReadOptions
from poolcli.jobs.cluster import connect
from poolcli.jobs.opening import MemberSource

from support import COMMAND, assert_same, files, noise, pooled, succeed

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


class Processes:
    """A scheduler, and workers that run in another folder than the command."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        described = folder / "scheduler.json"
        wait_for(lambda: described.exists() and described.read_text().rstrip().endswith("}"))
        self.address = json.loads(described.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start(self, *words, **environment):
        self.started.append(
            subprocess.Popen(
                [*DASK, *words, *LOOPBACK], cwd=self.folder, env=os.environ | environment, stderr=subprocess.DEVNULL
            )
        )

    def add_workers(self, count, **environment):
        for _ in range(count):
            self.start("worker", self.address, "--nthreads", "1", "--no-nanny", **environment)
        self.client.wait_for_workers(count, timeout=120)

    def run_and_kill_a_worker(self, line, is_midway):
        command = subprocess.Popen(
            [*COMMAND, *line.split(), "--cluster", self.address], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        wait_for(lambda: is_midway() or command.poll() is not None)
        busy = [worker for worker, tasks in self.client.processing().items() if tasks]
        assert busy, "the work ended before a worker could be killed"
        os.kill(self.client.run(os.getpid, workers=busy[:1])[busy[0]], 9)
        assert (command.communicate(timeout=240)[1], command.returncode) == (b"", 0)
        assert len(self.client.nthreads()) == 1


@pytest.fixture
def cluster(tmp_path_factory):
    processes = Processes(tmp_path_factory.mktemp("cluster"))
    yield processes
    processes.client.close()
    for process in processes.started:
        process.kill()
        process.wait()


def test_a_sharded_volume_survives_the_loss_of_a_worker(cluster):
    zarr.create_array("a.zarr", data=noise((48, 192, 192), "float32"), chunks=(4, 32, 32), shards=(4, 96, 96))
    line = "median a.zarr --layout DHW -k 7 -s 1 -p same"
    cluster.add_workers(2)
    cluster.run_and_kill_a_worker(f"{line} --max-memory 8MB -o out.zarr", lambda: list(Path().glob(".*/*/c/*/*/*")))
    assert_same(zarr.open_array("out.zarr", mode="r")[...], pooled(line))
    assert sorted(os.listdir()) == ["a.zarr", "out.zarr", "result.npy"]


def test_a_folder_survives_the_loss_of_a_worker(cluster):
    Path("in").mkdir()
    for number in range(16):
        tifffile.imwrite(f"in/{number}.tif", noise((400, 400), "float64", number))
    line = "median in -k 17 -s 1"
    cluster.add_workers(2)
    cluster.run_and_kill_a_worker(f"{line} -o there", lambda: list(Path().glob("there/*.tif")))
    succeed(f"{line} -o here")
    assert files("there") == files("here")
    for name in files("here"):
        assert_same(tifffile.imread(f"there/{name}"), tifffile.imread(f"here/{name}"))


def test_small_tiles_share_a_task(cluster):
    labels = np.tile(noise((301, 1, 1), "uint8") % 5, (1, 64, 64))
    labels[150, 0, 0], labels[300, 0, 0] = 7, 9
    np.save("a.npy", labels)
    cluster.add_workers(1)
    address = cluster.client.scheduler.address
    done = succeed(f"mode a.npy --layout ZYX -k 2 --max-memory 200K -o out.npy --cluster {address}")
    assert_same(np.load("out.npy"), labels[:, 1::2, 1::2])
    assert "2 labels of the input missing from the result: 7, 9" in " ".join(done.err.split())
    assert 2 < cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) < 100


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_worker_opens_only_the_slices_that_it_reads(suffix):
    slices = noise((4, 20, 30), "uint8")
    for number, values in enumerate(slices):
        Image.fromarray(values).save(f"{number}.{suffix}")
    parts = tuple(Member(Path(f"{number}.{suffix}"), str(number)) for number in range(4))
    sent = pickle.dumps(MemberSource(Member(Path(), "", stack="Z", parts=parts), ReadOptions()))
    os.remove(f"0.{suffix}")
    assert_same(pickle.loads(sent).read(np.s_[1:3, 2:9, 0:30]), slices[1:3, 2:9])


def test_a_stack_on_a_cluster(cluster):
    Path("in").mkdir()
    slices = noise((12, 100, 120), "uint16")
    for number, values in enumerate(slices):
        Image.fromarray(values).save(f"in/{number}.{'png' if number % 2 else 'tif'}")
    cluster.add_workers(1)
    line = f"max in --stack Z -k 2x2x2 --max-memory 200K --cluster {cluster.client.scheduler.address}"
    assert_same(pooled(line), slices.reshape(6, 2, 50, 2, 60, 2).max(axis=(1, 3, 5)))


def call(address):
    np.save("a.npy", noise((64, 64)))
    line = f"max a.npy -k 2 -o out.tif --indices where.npy -j 2 --cluster {address}"
    return subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=120)


def test_a_worker_without_poolcli(cluster):
    (cluster.folder / "sitecustomize.py").write_text("import sys\nsys.modules['poolcli'] = None\n")
    cluster.add_workers(1, PYTHONPATH=str(cluster.folder))
    done = call(cluster.address)
    assert (done.returncode, files()) == (1, ["a.npy"])
    assert "has no poolcli" in done.stderr


def test_an_unreachable_scheduler():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = call(f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert (done.returncode, files(), len(done.stderr.splitlines())) == (1, ["a.npy"], 2)
    assert "no Dask scheduler answers" in done.stderr


def test_a_local_cluster_is_quiet():
    done = call("local")
    assert (done.returncode, done.stderr) == (0, "")
    assert_same(tifffile.imread("out.tif"), noise((64, 64)).take(np.load("where.npy")))
    assert_same(tifffile.imread("out.tif"), pooled("max a.npy -k 2"))


def hooked(code):
    """An environment in which the command and each of its workers run this code first."""
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text(
        f"import os, sys\nis_worker = '--multiprocessing-fork' in sys.orig_argv\n{code}"
    )
    return os.environ | {"PYTHONPATH": str(Path("hook").absolute())}


PRESS_ONCE = """
import signal, time
def press():
    if not os.path.exists("pressed"):
        os.mkdir("pressed")
        os.killpg(0, signal.SIGINT)
        time.sleep(0.2)
"""
MOMENTS = {
    "a worker starts": "if is_worker: press()",
    "a task is half made": """
import distributed
make = distributed.Future.__init__
distributed.Future.__init__ = lambda *args, **keywords: press() or make(*args, **keywords)
""",
    "a worker reads": """
if is_worker:
    sys.addaudithook(lambda event, details: event == "open" and "a.npy" in str(details[0]) and press())
""",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_ctrl_c_on_a_terminal_stops_a_local_cluster_quietly(moment):
    np.save("a.npy", noise((2000, 2000), "uint8"))
    done = subprocess.run(
        [*COMMAND, *"pyramid a.npy --max-memory 1M --cluster local -j 1 -o out/y.zarr -q".split()],
        env=hooked(PRESS_ONCE + MOMENTS[moment]),
        capture_output=True,
        text=True,
        timeout=120,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.returncode == 130 and "Traceback" not in done.stderr, done.stderr
    assert not Path("out/y.zarr").exists()


def test_a_file_that_kills_its_workers_fails_alone():
    for name in ("a", "deadly", "z"):
        np.save(f"{name}.npy", noise((8, 8)))
    environment = hooked(
        "def die(event, details):\n"
        "    if event == 'open' and 'deadly.npy' in str(details[0]) and is_worker:\n"
        "        os._exit(9)\n"
        "sys.addaudithook(die)\n"
    )
    done = subprocess.run(
        [*COMMAND, *"max a.npy deadly.npy z.npy -k 2 -j 2 --cluster local --json".split()],
        env=environment | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"},
        capture_output=True,
        timeout=240,
    )
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["ok", "failed", "ok"]
    assert (done.returncode, files("pooled")) == (1, ["a.npy", "z.npy"])


def test_a_local_cluster_admits_no_client_without_its_credentials():
    with connect("local", 1) as cluster:
        scheduler = cluster._client.scheduler_info()
        assert all(address.startswith("tls://127.0.0.1:") for address in (scheduler["address"], *scheduler["workers"]))
        with pytest.raises(OSError):
            Client(scheduler["address"].replace("tls:", "tcp:"), timeout=1, set_as_default=False)
        page = http.client.HTTPConnection("127.0.0.1", scheduler["services"]["dashboard"], timeout=5)
        page.request("GET", "/json/identity.json")
        assert page.getresponse().status == 404
