"""`poolcli.files`: the commands from Python."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import poolcli
from poolcli import PoolError, PoolWarning
from poolcli.api.messages import as_keywords
from poolcli.base.serial import to_json

from support import ROOT, assert_same, blocks, files, noise, run


@pytest.fixture(autouse=True)
def samples(in_scratch_folder):
    shutil.copytree(ROOT / "samples", "s")
    np.save("s/features_nchw.npy", np.load("s/features_nchw.npy")[..., :28, :28])  # No layout need be named.
    np.save("y.npy", poolcli.max_pool(np.load("s/features_nchw.npy"), 2, like="torch"))


CALLS = {
    "avg s/photos -k 2 --format tif -o out/": lambda: poolcli.files.pool(
        "s/photos", "avg", 2, format="tif", output="out/"
    ),
    "max s/features_nchw.npy --global --indices where.npy --dry-run": lambda: poolcli.files.pool(
        [Path("s/features_nchw.npy")], "max", global_=True, indices=Path("where.npy"), dry_run=True
    ),
    "roi s/photos --boxes s/boxes.csv --size 8 --aligned -o out/": lambda: poolcli.files.roi(
        Path("s/photos"), Path("s/boxes.csv"), 8, aligned=True, output=Path("out")
    ),
    "pyramid s/terrain.tif --levels 2 --chunks 64 -o out/": lambda: poolcli.files.pyramid(
        "s/terrain.tif", levels=2, chunks=64, output="out/"
    ),
    "info s -r --include *.tif": lambda: poolcli.files.info("s", recursive=True, include="*.tif"),
    "check s/features_nchw.npy y.npy --op avg -k 2": lambda: [
        poolcli.files.check("s/features_nchw.npy", "y.npy", "avg", 2)
    ],
}


@pytest.mark.parametrize("line", CALLS)
def test_the_attributes_of_a_record_are_the_keys_of_the_commands_json(line, capfd):
    records = run(f"{line} --json").records
    written = {name: Path("out", name).read_bytes() for name in files("out")}
    shutil.rmtree("out", ignore_errors=True)
    with warnings.catch_warnings(action="ignore", category=PoolWarning):
        found = CALLS[line]()
    assert len(found) == len(records) > 0
    for own, record in zip(found, records, strict=True):
        assert json.loads(json.dumps(to_json({key: getattr(own, key) for key in record}))) == record
    assert {name: Path("out", name).read_bytes() for name in files("out")} == written
    assert capfd.readouterr() == ("", "")


def test_the_other_inputs_are_done_before_a_failure_is_raised():
    Path("bad.png").write_bytes(b"\x89PNG and no more")
    np.save("good.npy", x := noise((4, 4)))
    with pytest.raises(PoolError, match=r"^bad\.png: the PNG file is truncated") as failure:
        poolcli.files.pool(["bad.png", "good.npy"], "max", 2, output="out/", report="out.jsonl")
    assert [record.status for record in failure.value.records] == ["failed", "ok"]
    assert failure.value.records[0].kernel is None
    assert_same(np.load("out/good.npy"), blocks(x).max((1, 3)))
    assert len(Path("out.jsonl").read_text().splitlines()) == 2


def test_files_are_as_safe_as_under_the_command():
    poolcli.files.pool("y.npy", "max", 2)
    before = files()
    for keywords, words in (({}, "add overwrite=True to replace"), ({"output": "y.npy"}, "an input is never replaced")):
        with pytest.raises(PoolError, match=words):
            poolcli.files.pool("y.npy", "max", 2, **keywords)
    with pytest.raises(PoolError, match="for the shell"):
        poolcli.files.pool("y.npy", "max", 2, output="-")
    assert files() == before
    assert poolcli.files.pool("y.npy", "max", 2, skip_existing=True)[0].status == "skipped"


def test_a_warning_names_its_input_a_keyword_and_the_callers_line():
    with pytest.warns(PoolWarning, match=r"^y\.npy: the sums leave out .*; ceil=True keeps them") as warned:
        poolcli.files.pool("y.npy", "sum", 3)
    assert warned[0].filename == __file__


def test_boxes_may_be_an_array_and_a_preview_is_drawn():
    (record,) = poolcli.files.roi("y.npy", [[1, 1, 9, 9]], 2, like="torch", output="r.npy", preview="p.png")
    assert_same(np.load(record.output), poolcli.roi_align(np.load("y.npy"), [[1, 1, 9, 9]], 2, like="torch"))
    assert Image.open("p.png").width > 640


def test_explain_and_a_missing_file():
    assert poolcli.files.explain("s/features_nchw.npy", "y.npy").matches[0].kernel == (2, 2)
    for function in (poolcli.files.explain, poolcli.files.check):
        with pytest.raises(PoolError, match=r"gone\.npy"):
            function("gone.npy", "y.npy", "max", 2)


def test_arguments_that_belong_elsewhere():
    with pytest.raises(PoolError, match=r"poolcli\.pool"):
        poolcli.files.pool(np.ones((4, 4)), "max", 2)
    with pytest.raises(TypeError, match="'overwrit'; did you mean overwrite"):
        poolcli.files.pool("y.npy", "max", 2, overwrit=True)
    with pytest.raises(TypeError, match='pad_mode="ignore" leaves it out'):
        poolcli.files.pool("y.npy", "avg", 2, count_include_pad=False)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("choose with --layout NCHW or --layout NHWC", 'choose with layout="NCHW" or layout="NHWC"'),
        (
            "add a kernel (-k 2), an output size (--size 7x7) or --global",
            'add a kernel (kernel=2), an output size (size="7x7") or global_=True',
        ),
        ("--nan ignore leaves them out; --max-memory is low", 'nan="ignore" leaves them out; max_memory= is low'),
        ("use .npy (--format npy), or --no-aligned", 'use .npy (format="npy"), or aligned=False'),
        ("a--size.png and -k.png and --unknown -1 stay", "a--size.png and -k.png and --unknown -1 stay"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert as_keywords(flags) == keywords
