"""What a NIfTI result keeps, and the files beside it."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import zarr

from support import answer, files, noise, refuse, succeed

SERIES = noise((8, 6, 4, 4), "int16")


def save(name="x.nii", values=SERIES, extensions=(), **fields):
    image = nibabel.Nifti1Image(values, np.diag([-2, 2, 3, 1]))
    image.header.extensions += [nibabel.nifti1.Nifti1Extension(*extension) for extension in extensions]
    for key, value in fields.items():
        image.header[key] = value
    image.to_filename(name)


def test_no_orientation_is_invented():
    image = nibabel.Nifti1Image(SERIES, None)
    image.header.set_zooms((2, 2, 3, 1))
    image.to_filename("x.nii")
    assert not succeed("avg x.nii -k 2x2x2 -o y.nii").err
    header = nibabel.load("y.nii").header
    assert (header["sform_code"], header["qform_code"], header.get_zooms()) == (0, 0, (4, 4, 6, 1))
    assert "no orientation" in succeed("roi x.nii --box 2,2,6,6 -o crop.nii").err


def test_a_qform_without_a_sign_or_a_size_is_read_as_nibabel_reads_it():
    save(qform_code=1, sform_code=0)
    stored = bytearray(Path("x.nii").read_bytes())
    stored[76:84] = bytes(8)
    Path("x.nii").write_bytes(stored)
    succeed("avg x.nii -k 2 -o y.nii")
    move = nibabel.affines.from_matvec(np.diag([2.0, 2, 1]), [0.5, 0.5, 0])
    np.testing.assert_allclose(nibabel.load("y.nii").affine, nibabel.load("x.nii").affine @ move)


def test_neuronames_are_labels():
    save(values=np.int16([[[10], [30]], [[30], [30]]]), intent_code=1003)
    refuse("avg x.nii -k 2 -o y.nii", "labels")
    succeed("pyramid x.nii --levels 2 -o y.zarr")
    assert zarr.open("y.zarr/1", mode="r")[:].item() == 30
    succeed("mode x.nii -k 2 -o y.nii")
    assert nibabel.load("y.nii").header["intent_code"] == 1003


def test_a_spread_of_a_statistic_is_not_that_statistic():
    save(intent_code=3, intent_p1=12)
    assert "intent" in succeed("std x.nii -k 2 -o y.nii").err
    assert nibabel.load("y.nii").header.get_intent()[0] == "none"


@pytest.mark.parametrize(("window", "codes", "named"), [("2", [6, 20], "AFNI"), ("T=2", [6], "b-value")])
def test_extensions_stay_while_they_hold(window, codes, named):
    save(extensions=[(6, b"a remark"), (4, b"<AFNI_attributes/>"), (20, b"1000")])
    assert named in succeed(f"avg x.nii -k {window} -o y.nii").err
    extensions = nibabel.load("y.nii").header.extensions
    assert (extensions.get_codes(), extensions[0].content) == (codes, b"a remark")
    assert "extensions" in succeed("avg x.nii -k 2 -o y.zarr").err


@pytest.fixture
def diffusion():
    save("dwi.nii.gz")
    Path("dwi.bval").write_text("0 1000 1000 1000\n")
    Path("dwi.bvec").write_text("0 1 0 0\n0 0 1 0\n0 0 0 1\n")
    sidecar = {"EchoTime": 0.1, "RepetitionTime": 2, "SliceTiming": [0, 1, 0.5, 1.5], "PhaseEncodingDirection": "j-"}
    sidecar |= {"EffectiveEchoSpacing": 0.001, "ReconMatrixPE": 6}
    Path("dwi.json").write_text(json.dumps(sidecar))
    return sidecar


def test_gradients_and_json_lie_beside_the_result(diffusion):
    assert not succeed("avg dwi.nii.gz -k 2 -o out/small.nii").err
    assert files("out") == ["small.bval", "small.bvec", "small.json", "small.nii"]
    assert Path("out/small.bvec").read_text() == Path("dwi.bvec").read_text()
    moved = {"EffectiveEchoSpacing": 0.002, "ReconMatrixPE": 3}
    assert json.loads(Path("out/small.json").read_text()) == diffusion | moved
    assert "SliceTiming" in succeed("avg dwi.nii.gz -k 2x2x2 -o out/small.nii").err


def test_gradients_of_a_pooled_series_are_named_and_older_copies_go(diffusion):
    succeed("avg dwi.nii.gz -k 2 -o out/")
    assert "dwi.bvec" in succeed("avg dwi.nii.gz -k T=2 -o out/ --overwrite").err
    assert files("out") == ["dwi.json", "dwi.nii.gz"]
    assert json.loads(Path("out/dwi.json").read_text())["RepetitionTime"] == 4
    assert answer("avg dwi.nii.gz -k T=2 -o out/ --skip-existing")["status"] == "skipped"


@pytest.mark.parametrize(
    "call", ["avg -k 2 -o y.zarr", "avg -k 2 -o dwi.nii", "pyramid --levels 2 -o y.zarr", "roi --box 0,0,2,2 -o y.nii"]
)
def test_files_that_get_no_copy_are_named(diffusion, call):
    assert "dwi.bval, dwi.bvec, dwi.json" in succeed(call, "dwi.nii.gz").err
    assert json.loads(Path("dwi.json").read_text()) == diffusion


def test_a_copy_replaces_no_file_unasked(diffusion):
    Path("y.json").write_text("notes")
    refuse("avg dwi.nii.gz -k 2 -o y.nii", "y.json exists", status=2)
    refuse("avg dwi.nii.gz -k 2 -o y.nii --report dwi.json --overwrite", "is an input", status=2)


@pytest.mark.parametrize("name", ["SCAN.HDR", "SCAN.IMG"])
def test_a_pair_may_be_named_in_capitals(name):
    nibabel.Nifti1Pair(SERIES, np.eye(4)).to_filename("SCAN.IMG")
    Path("SCAN.bval").write_text("0 1000 1000 1000\n")
    succeed(f"max {name} -k 2 -o y.nii")
    assert np.array_equal(nibabel.load("y.nii").dataobj, SERIES.reshape(4, 2, 3, 2, 4, 4).max(axis=(1, 3)))
    assert Path("y.bval").read_text() == Path("SCAN.bval").read_text()
