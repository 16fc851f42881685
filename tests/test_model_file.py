import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.special
from commands import error_of, run_json, saved
from exported import category, untrained

from losskit import nn

# Trained on generated rows. It must open, unchanged, in every later release.
VERSION_1 = Path(__file__).parent / "fixtures" / "model-version-1.safetensors"
# Likewise. Its column has the categories AA, Aa, NA and aa.
VERSION_1_1 = VERSION_1.with_name("model-version-1.1.safetensors")


def contents(path=VERSION_1):
    with safetensors.safe_open(path, "numpy") as file:
        return file.get_tensors(), json.loads(file.metadata()["losskit"])


def test_version_1_predicts_as_its_format_is_documented(tmp_path):
    tensors, description = contents()
    assert description["version"] == 1
    weight, count, colour = description["features"]
    assert colour["names"] == ["green", "light blue", "red"]
    values = np.array(
        [
            [
                (2.5 - weight["mean"]) / weight["scale"],
                0,
                (900 - count["mean"]) / count["scale"],
                0,
                0,
                1,
            ],
            [
                (weight["fill"] - weight["mean"]) / weight["scale"],
                1,
                -count["mean"] / count["scale"],
                *colour["shares"],
            ],
        ]
    )
    hidden = np.maximum(values @ tensors["layers.0.weights"] + tensors["layers.0.biases"], 0)
    expected = scipy.special.softmax(
        hidden @ tensors["layers.1.weights"] + tensors["layers.1.biases"], 1
    )
    table = saved(tmp_path, "weight,count,colour\n2.5,900,red\n,0,violet\n")
    rows = run_json("predict", VERSION_1, table)["predictions"]
    actual = [[row[f"p_{name}"] for name in ("Algae", "Coral", "Note")] for row in rows]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_version_1_1_finds_the_exact_spelling_first(tmp_path):
    tensors, description = contents(VERSION_1_1)
    (genotype,) = description["features"]
    assert (description["version"], genotype["names"]) == (1.1, ["AA", "Aa", "aa", "NA"])
    inputs = np.vstack([np.eye(4), genotype["shares"], genotype["shares"]])
    expected = scipy.special.expit(
        inputs @ tensors["layers.0.weights"] + tensors["layers.0.biases"]
    )
    table = saved(tmp_path, "genotype\nAA\n Aa\naa\nNA\naA\nna\n")
    rows = run_json("predict", VERSION_1_1, table)["predictions"]
    np.testing.assert_allclose([row["p_yes"] for row in rows], expected.ravel(), rtol=1e-5)


def test_version_1_still_merges_spellings(tmp_path):
    cells = ["light blue", "Light  BLUE.", "NA", ""]
    table = saved(tmp_path, "weight,count,colour\n" + "".join(f"1,900,{c}\n" for c in cells))
    first, second, missing, empty = run_json("predict", VERSION_1, table)["predictions"]
    assert first == second != missing == empty


@pytest.mark.parametrize(
    ("names", "version"),
    [(["a", "b", ""], 1), (["None", "1"], 1), (["a", "A"], 1.1), (["EU", "NA"], 1.1)],
)
def test_the_version_is_the_lowest_that_reads_the_model_rightly(tmp_path, names, version):
    nn.save(untrained([category("c", *names)], ["a", "A", "NA"]), tmp_path / "m")
    assert repr(contents(tmp_path / "m")[1]["version"]) == repr(version)


def test_round_trips(tmp_path):
    for model in (
        nn.load(VERSION_1),
        nn.load(VERSION_1_1),
        nn.Model(nn.Network([3, 2], "tanh", "linear", dtype="float64")),
    ):
        nn.save(model, tmp_path / "m")
        again = nn.load(tmp_path / "m")
        assert (again.features, again.target) == (model.features, model.target)
        assert repr(again.network) == repr(model.network)
        np.testing.assert_array_equal(
            again.network.parameters, model.network.parameters, strict=True
        )


def edited(**changes):
    tensors, description = contents()
    return safetensors.numpy.save(tensors, {"losskit": json.dumps(description | changes)})


BAD_FILES = {
    "cut short": VERSION_1.read_bytes()[:-9],
    "no losskit model": b"a,b\n1,2\n",
    "another program": safetensors.numpy.save({"w": np.ones(2)}),
    "upgrade losskit": edited(version=2),
    "damaged": edited(features=contents()[1]["features"][1:]),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files(tmp_path, message):
    assert message in error_of(
        "predict", saved(tmp_path, BAD_FILES[message], "m"), "--example", "xor"
    )


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_descriptor):
        raise OSError("no space left")

    path = saved(tmp_path, "old", "m")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.Network([2, 2]), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("part", ["weights", "description"])
def test_a_flipped_bit_is_noticed(tmp_path, part):
    nn.save(nn.load(VERSION_1), path := tmp_path / "model")
    content = bytearray(path.read_bytes())
    content[-3 if part == "weights" else re.search(rb'"mean\\": -?\d', content).end() - 1] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        nn.load(path)
