"""Whole commands with default flags, start-up and files included."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

import poolcli

from .measure import POOLCLI, heading, launch, ms, noise, photograph, row

Job = tuple[str, dict[str, str]]
_ROUNDS = 15
_HALVE = "import cv2; half = lambda a: cv2.resize(a, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)\n"
_SCRIPTS = {
    "photo.py": _HALVE + "cv2.imwrite('out/a.png', half(cv2.imread('a.jpg')))",
    "folder.py": _HALVE
    + """import os, concurrent.futures as futures
cv2.setNumThreads(1)
with futures.ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda name: cv2.imwrite(f'out/{name}', half(cv2.imread(f'in/{name}'))), os.listdir('in')))""",
    "mapped.py": _HALVE
    + """import numpy as np
x = np.load('a.npy', mmap_mode='r')
y = np.empty((len(x), x.shape[1] // 2, x.shape[2] // 2), x.dtype)
for i, plane in enumerate(x):
    y[i] = half(plane)
np.save('out/a.npy', y)""",
    "least.py": """import typer
def main(kernel: str = typer.Option('2', '-k')):
    print(kernel)
typer.run(main)""",
    "plain.py": """import numpy as np
x = np.load('a.npy', mmap_mode='r')
total = x[:, ::2, ::2].astype(np.uint32) + x[:, 1::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, 1::2]
np.save('out/a.npy', ((total + 2) >> 2).astype(x.dtype))""",
}


def _jobs(folder: Path) -> Iterator[Job]:
    python = sys.executable
    least = f"{python} least.py -k 3"
    for name, text in _SCRIPTS.items():
        (folder / name).write_text(text)
    Image.fromarray(photograph(6000, 4000)).save(folder / "a.jpg", quality=90)
    yield (
        "avg 2/2, 24-megapixel JPEG to PNG",
        {
            "poolcli": f"{POOLCLI} avg a.jpg -k 2 -o out/a.png",
            "vips": "vips shrink a.jpg out/a.png 2 2",
            "convert": "convert a.jpg -scale 50% out/a.png",
            "OpenCV script": f"{python} photo.py",
        },
    )
    (folder / "in").mkdir()
    for number in range(60):
        Image.fromarray(photograph(1024, 768, number)).save(folder / f"in/{number}.png")
    yield (
        "avg 2/2, 60 PNG photographs of 1024x768",
        {
            "poolcli": f"{POOLCLI} avg in -k 2 -o out",
            "xargs vips": "ls in | xargs -P2 -I{} vips shrink in/{} out/{} 2 2",
            "mogrify": "mogrify -path out -scale 50% in/*.png",
            "OpenCV script": f"{python} folder.py",
        },
    )
    np.save(folder / "a.npy", noise((64, 2048, 2048), "uint16"))
    yield (
        "avg 2/2, 512 MB uint16 .npy stack",
        {
            "poolcli": f"{POOLCLI} avg a.npy -k 2 --layout CHW -o out/a.npy",
            "NumPy script": f"{python} plain.py",
            "OpenCV script": f"{python} mapped.py",
        },
    )
    yield (
        "shape",
        {
            "poolcli": f"{POOLCLI} shape 1x3x224x224 -k 3 -s 2 -p 1",
            "the least Typer program": least,
        },
    )
    yield (
        "shape, on a terminal",
        {
            "poolcli": f"script -qec '{POOLCLI} shape 1x3x224x224 -k 3 -s 2 -p 1' /dev/null </dev/null",
            "the least Typer program": f'script -qec "{least}" /dev/null </dev/null',
        },
    )


def _load(path: Path) -> np.ndarray:
    return (np.load(path) if path.suffix == ".npy" else np.asarray(Image.open(path))).astype(np.int32)


def _compare(name: str, lines: dict[str, str], folder: Path) -> None:
    out, runs, sizes, ours = folder / "out", {peer: [] for peer in lines}, {}, []
    for turn in range(_ROUNDS * (2 if "shape" in name else 1)):
        for peer, line in lines.items():
            if turn > 1 and runs[peer][0][0] > 3 * min(found[0][0] for found in runs.values()):
                continue  # Far behind.
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            runs[peer].append(launch(line, folder))
            if turn == 0:
                sizes[peer] = sum(path.stat().st_size for path in out.iterdir())
                results = [_load(path) for path in sorted(out.iterdir())]
                ours = ours or results
                if not all(np.abs(a - b).max() <= 1 for a, b in zip(ours, results, strict=True)):
                    raise SystemExit(f"{name}: the result differs from that of {peer}")
    times = {peer: median(seconds for seconds, _ in found) for peer, found in runs.items()}
    peers = [peer for peer in lines if peer != "poolcli"]
    best = min(peers, key=times.get)
    size = f"{sizes['poolcli'] / max(map(sizes.get, peers)):.2f}" if sizes["poolcli"] else ""
    others = ", ".join(f"{ms(times[peer])} {peer}" for peer in sorted(peers, key=times.get))
    row(
        name,
        ms(times["poolcli"]),
        others,
        f"{times[best] / times['poolcli']:.2f}x",
        size,
        f"{runs['poolcli'][0][1]:.0f}, {runs[best][0][1]:.0f}",
    )


def run(only: str) -> None:
    columns = "poolcli ms", "Peers ms", "Speed", "Size over the largest peer's", "Peak MB: poolcli, fastest peer"
    heading("Whole commands", "Job", *columns)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, lines in _jobs(folder):
            if only in name:
                _compare(name, lines, folder)

        heading("explain on a 1x64x112x112 input", "Output", "ms")
        np.save(folder / "x.npy", x := noise((1, 64, 112, 112)))
        outputs = {
            "avg 3/2/1 like onnx": poolcli.avg_pool(x, 3, stride=2, padding=1, like="onnx"),
            "max 5/1/2": poolcli.max_pool(x, 5, stride=1, padding=2),
            "max 7/3, dilation 2, ceil": poolcli.max_pool(x, 7, stride=3, dilation=2, padding=3, ceil=True),
            "adaptive avg to 10x10": poolcli.avg_pool(x, size=10),
            "noise of 56x56: no match": noise((1, 64, 56, 56)),
            "noise of 112x112: no match": noise((1, 64, 112, 112))[:, ::-1],
        }
        for name, y in outputs.items():
            np.save(folder / "y.npy", y)
            line = f"{POOLCLI} explain x.npy y.npy; test $? = {int('no match' in name)}"
            row(name, ms(median(launch(line, folder)[0] for _ in range(3))))
