"""Other words for commands and flags, and which flags a command offers."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from poolcli.api.file_keywords import PoolFiles
from poolcli.api.synonyms import SYNONYMS
from poolcli.base.errors import UsageError
from poolcli.base.flags import flags_of
from poolcli.cli.program import COMMANDS
from poolcli.planning import planner
from poolcli.planning.fields import flag, keywords_of
from poolcli.planning.operations import ALL_OPERATIONS
from poolcli.planning.settings import Settings

from support import answer, files, noise, pooled, refuse, succeed


@pytest.mark.parametrize("line", ["mean --kernel-size 2 --ceil-mode", "Avg_Pool --pool_size=2 --strides 2 --ceil_mode"])
def test_a_call_in_the_words_of_a_framework(line):
    np.save("a.npy", np.arange(9.0).reshape(3, 3))
    assert pooled(f"{line} a.npy").tolist() == [[2, 3.5], [6.5, 8]]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("maximum --kernel_shape 3 --dilations 2 --auto_pad SAME_UPPER", "max -k 3 -d 2 -p same"),
        ("average -k 3 --no-ceil-mode --divisor_override 5", "avg -k 3 --no-ceil --divisor 5"),
        ("lppool --output-size 3 --norm-type 1 --data_format channels_last", "lp --size 3 --norm 1 --layout NHWC"),
        ("stddev -k 3 -p 1 --pad_mode zero", "std -k 3 -p 1 --pad-mode zero"),
        ("roi_align --box 1,1,5,5 --output_size 2 --reduce mean", "roi --box 1,1,5,5 --size 2 --reduce avg"),
    ],
)
def test_other_words_give_the_same_record(theirs, ours):
    np.save("a.npy", noise((1, 3, 8, 8), "float32"))
    assert answer(f"{theirs} a.npy --dry-run") == answer(f"{ours} a.npy --dry-run")


@pytest.mark.parametrize("line", ["shape 8x8 -k 2 --op {}", "translate {} -k 2 --from torch --to onnx"])
def test_mean_is_avg_wherever_an_operation_is_named(line):
    assert succeed(line.format("mean")).out == succeed(line.format("avg")).out


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--count-include-pad", "--pad-mode zero"),
        ("--count_include_pad=False", "--pad-mode ignore"),
        ("--no-count-include-pad", "--pad-mode ignore"),
        ("--ceil-mode False", "--no-ceil"),
        ("--ceil_mode=1", "--ceil "),
        ("--pads 0,0,1,1", "0:1x0:1"),
    ],
)
@pytest.mark.parametrize("call", ["avg a.npy -k 2", "shape 8x8 -k 2", "check a.npy b.npy --op avg"])
def test_a_word_that_leaves_a_choice_is_answered_with_ours(call, theirs, ours):
    refuse(f"{call} {theirs}", ours, status=2)


def test_no_flag_is_advised_that_the_command_lacks():
    assert "--pad-mode" not in refuse("roi a.npy --count-include-pad", status=2).err
    assert "saves the place" not in refuse("avg a.npy --return-indices", status=2).err
    refuse("info a.npy --kernel-size 2", "kernel-size", status=2)


def flags_in(line):
    return set(re.findall(r"--[a-z][a-z-]*", succeed(line).out.split("Examples")[0]))


def takes(op, keyword, value):
    """Whether a call with this setting passes, alone or with the settings that it depends on."""
    for others in ({}, {"kernel": 2}, {"size": 1}, {"kernel": 2, "quant_scale": 1, "out_scale": 1}):
        with suppress(UsageError):
            planner.check(Settings.parse(op, **others | {keyword: value}))
            return True
    return False


@pytest.mark.parametrize("op", ALL_OPERATIONS.values(), ids=str)
def test_the_help_shows_just_the_flags_that_an_operation_takes(op, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = flags_in(f"{op} --help")
    assert flags_in(f"{op} -h") <= shown
    assert shown.isdisjoint(map(flag, SYNONYMS))
    samples = {"clamp": "0:1", "axes": "H", "weights": "mask.npy", "resolution": "2m"}
    for keyword, declared in flags_of(PoolFiles).items():
        if keyword not in keywords_of(Settings) - {"cycle", "grid"}:  # Those two need a calendar or a file.
            continue
        offered = declared._replace(**COMMANDS[op.name].reworded.get(keyword, {})).values
        if flag(keyword) in shown:
            assert all(takes(op, keyword, value) for value in offered or [samples.get(keyword, 1)]), keyword
        else:
            assert not any(takes(op, keyword, value) for value in declared.values or [1]), keyword


@pytest.mark.parametrize(
    ("call", "last"),
    [
        ("max -k 2 a.npy", "b.npy"),
        ("avg -k 2 in", "out/"),
        ("roi --box 1,1,5,5 a.npy", "'a crop.npy'"),
        ("pyramid a.npy", "levels/"),
        ("zonal --labels a.npy a.npy", "zones.csv"),
    ],
)
def test_a_second_name_is_not_the_output(call, last):
    Path("in").mkdir()
    for name in ("a.npy", "in/a.npy"):
        np.save(name, noise((8, 8), "uint8"))
    refuse(f"{call} {last}", f"-o {last}")
    succeed(f"{call} -o {last}")


@pytest.mark.parametrize("last", ["b.npy", "'b*.npy'"])
def test_a_second_name_that_gives_a_file_is_an_input(last):
    for name in ("a.npy", "b.npy"):
        np.save(name, noise((8, 8)))
    succeed(f"max -k 2 a.npy {last}")
    assert files("pooled") == ["a.npy", "b.npy"]
