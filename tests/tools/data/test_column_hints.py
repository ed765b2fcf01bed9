"""Notes about columns in the wrong role, and silence about ordinary tables."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.tools.trainers import TINY_CNN, refusal, result, succeed
from tinygrad_nu.tools.data.datasets import Dataset
from tinygrad_nu.tools.data.examples import Layout

ROWS = 400
_rng = np.random.default_rng(0)
CLASSES, SIGNALS = _rng.integers(3, size=ROWS), _rng.normal(size=(ROWS, 8))
TIMES, IDS = 1.7e9 + 60 * np.arange(ROWS), _rng.permutation(ROWS)
READINGS, FLAGS = _rng.integers(96, size=(ROWS, 8)), _rng.integers(2, size=(ROWS, 8))
MANY_CLASSES = _rng.integers(40, size=ROWS)
PIXELS = _rng.integers(256, size=(ROWS, 8)) * (_rng.random((ROWS, 8)) < [0.01, 1, 1, 1, 1, 1, 0.2, 0.01])


@pytest.fixture
def table(tmp_path):
    def write(*columns, header=""):
        np.savetxt(tmp_path / "t.csv", np.column_stack(columns), "%.12g", ",", header=header, comments="")
        return tmp_path / "t.csv"

    return write


@pytest.fixture
def notes(capsys):
    def read(path, **said):
        Dataset(path, Layout(**said)).for_training()
        return capsys.readouterr().err.splitlines()

    return read


@pytest.mark.parametrize(
    ("columns", "odd"),
    [
        ((TIMES, SIGNALS), [2]),
        ((SIGNALS, 1000 * TIMES), [10]),
        ((SIGNALS, -TIMES), [10]),
        ((IDS, SIGNALS), [2]),
        ((IDS, SIGNALS, TIMES), [2, 11]),
        ((np.full(ROWS, 2024), SIGNALS), [2]),
        ((IDS, 1e5 + SIGNALS), [2]),
        ((CLASSES, 1e-4 * SIGNALS), [2]),
        ((TIMES, FLAGS), [2]),
        ((np.arange(ROWS), SIGNALS), [2]),
    ],
)
def test_a_column_that_swamps_the_others_is_named_once(table, notes, columns, odd):
    path = table(CLASSES, *columns)
    assert [line.rpartition("add ")[2] for line in notes(path)] == [f"--ignore {column}." for column in odd]
    assert notes(path, ignore=tuple(map(str, odd))) == []


def test_a_swamping_column_of_an_array_is_named(tmp_path, notes):
    np.savez(tmp_path / "a.npz", x=np.column_stack([SIGNALS, TIMES]), y=CLASSES)
    [note] = notes(tmp_path / "a.npz")
    assert "x[:, 8]" in note


@pytest.mark.parametrize(
    ("columns", "header", "advice"),
    [
        ((SIGNALS.round(1), CLASSES), "", "last"),
        ((SIGNALS, CLASSES), "", "last"),
        ((READINGS, CLASSES), "", "last"),
        ((READINGS[:, 0] + 18, SIGNALS, CLASSES), "", "last"),
        ((READINGS, FLAGS[:, 0], 10 * CLASSES), "", "last"),
        ((SIGNALS.round(1), CLASSES, SIGNALS), "", "9"),
        ((IDS, CLASSES, SIGNALS), "", "2"),
        ((SIGNALS[:, :4].round(1), CLASSES), "x,y,z,w,activity", "last"),
    ],
)
def test_the_likely_label_column_is_named(table, notes, columns, header, advice):
    path = table(*columns, header=header)
    assert notes(path)[-1].endswith(f"add --label {advice}.")
    assert not any("--label" in line for line in notes(path, label=advice) + notes(path, label="1"))


def test_a_gap_does_not_make_measurements_look_like_words(table, notes):
    [note] = notes(table(np.where(IDS == 7, np.nan, SIGNALS[:, 0].round(1)), SIGNALS, CLASSES))
    assert note.endswith("add --label last.")


@pytest.mark.parametrize(
    "columns",
    [
        (CLASSES, SIGNALS),
        (CLASSES, 1e6 + SIGNALS),
        (CLASSES, SIGNALS * 3.0 ** np.arange(8)),
        (CLASSES, SIGNALS[:, :4], 1000 * SIGNALS[:, 4:]),
        (CLASSES, SIGNALS[:, 0], np.zeros((ROWS, 7))),
        (CLASSES, FLAGS),
        (CLASSES, SIGNALS, FLAGS[:, 0]),
        (MANY_CLASSES, SIGNALS, FLAGS[:, 0]),
        (MANY_CLASSES + 100, FLAGS),
        (MANY_CLASSES, PIXELS),
        (MANY_CLASSES, READINGS // 2),
        (np.arange(ROWS) % 20 / 2, SIGNALS, FLAGS[:, 0]),
    ],
)
def test_an_ordinary_table_gets_no_note(table, notes, columns):
    assert notes(table(*columns)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["GunPoint_TRAIN.txt", "GunPoint_TEST.txt", "mnist1d_train.csv", "mnist1d_test.csv"]
)
def test_real_data_gets_no_note(notes, name):
    if "TINYGRAD_NU_DATA" not in os.environ:
        pytest.skip("TINYGRAD_NU_DATA is not set")
    assert notes(Path(os.environ["TINYGRAD_NU_DATA"], name)) == []


def test_following_the_notes_trains_a_model(table):
    header = "timestamp,a,b,c,d,e,f,g,h,activity"
    command = ["train-cnn", table(TIMES, SIGNALS + 4 * CLASSES[:, None], CLASSES, header=header), *TINY_CNN]
    command += ["--backend", "numpy", "--steps", 100]
    assert "column 10 ('activity'), add --label last." in refusal(*command)
    said = succeed(*command, "--label", "last").err
    assert "column 1 ('timestamp')" in said and "--ignore 1." in said
    assert result(*command, "--label", "last", "--ignore", 1)["test_accuracy"] > 0.9
