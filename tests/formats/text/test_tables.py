"""Matrices in text, however they were saved."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from strategies import randoms, save_somehow
from support import assert_same, read, refuse, succeed


@given(randoms)
def test_a_matrix_is_the_same_however_it_is_saved(random):
    rows = [[random.randint(-9999, 9999) / 100 for _ in range(4)] for _ in range(3)]
    save_somehow(random, random.choice([None, ["a", "b", "c", "d"]]), rows)
    assert_same(read("table.csv"), np.array(rows))


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("1,2\n3,9007199254740993\n", [[1, 2], [3, 9007199254740993]]),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        (",a,b\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        ("name,a,b\nfirst,5,6\nsecond,7,8\n", [[5, 6], [7, 8]]),
        ("# a b\n  1   2e0\n  3   nan\n", [[1.0, 2.0], [3.0, np.nan]]),
        ("1,,2\n3,4,5\n", [[1.0, np.nan, 2.0], [3.0, 4.0, 5.0]]),
        ("1,2,\n3,4,\n", [[1, 2], [3, 4]]),
        ("1.234,5;2\n3;4,25\n", [[1234.5, 2.0], [3.0, 4.25]]),
        ("5\n6\n", [[5], [6]]),
        ("1,2\n#N/A,4\n", [[1.0, 2.0], [np.nan, 4.0]]),
        ("1,2\n#N/B,3\n#\u00a1DIV/0!,4\n#\u041d/\u0414,5\n#6,7\n", [[1, 2], [np.nan, 3], [np.nan, 4], [np.nan, 5]]),
        ("####\n#X,Y\n1,2\n", [[1, 2]]),
        ("NA,NA,NA,4\n5,6,7,8\n", [[np.nan, np.nan, np.nan, 4], [5, 6, 7, 8]]),
        ("#DIV/0!;#VALUE!\n5;6\n", [[np.nan, np.nan], [5, 6]]),
        ("a,b\n1,\n,\n3,4\n", [[1, np.nan], [np.nan, np.nan], [3, 4]]),
        ('a\n1\n""\n3\n', [[1], [np.nan], [3]]),
    ],
)
def test_matrices(text, want):
    Path("a.txt").write_text(text, "utf-8")
    assert_same(read("a.txt"), np.array(want))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2,3\n4,5\n", "line 2 has 2 values"),
        ("1,2,3\n4,x,6\n", "line 2 has 'x'"),
        ("1,o,3\n4,5,6\n", "line 1 has 'o'"),
        ("1,234\t5\n6\t7\n", "thousands"),
        ("1.234;5,5\n6;7\n", "thousands"),
    ],
)
def test_doubtful_matrices_are_refused(text, words):
    Path("a.csv").write_text(text)
    refuse("max a.csv -k 1", words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2\n,\n3,4\n", "the first on line 2, are left out"),
        ("a,b\n-,-\n1,2\n3,4\n", "line 2 has only dashes"),
        ("low,high,7\n1,2,3\n4,5,6\n", "line 1 has more words than numbers"),
    ],
)
def test_doubtful_matrices_get_a_warning(text, words):
    Path("a.csv").write_text(text)
    assert words in succeed("avg a.csv -k 2 --axes HW -o b.csv -q").err


def test_columns_of_one_kind_are_pooled_without_a_warning():
    Path("a.csv").write_text("V1,V2\n1,2\n3,4\n")
    assert not succeed("avg a.csv -k 2 -o b.csv").err
