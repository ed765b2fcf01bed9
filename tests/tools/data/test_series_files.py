"""The time-series archive's .ts files."""

import pytest

from tinygrad_nu.tools.data.datasets import Dataset
from tinygrad_nu.tools.data.examples import Form, Layout

HEADER = "# A comment: 1,2\n@problemName Toy\n@timeStamps false\n@classLabel true Walk 2 slow run\n"


@pytest.fixture
def data(tmp_path):
    def write(text):
        (tmp_path / "a.ts").write_text(text, "utf-8")
        return Dataset(tmp_path / "a.ts", Layout())

    return write


@pytest.mark.parametrize(
    ("line", "samples", "label", "said"),
    [
        ("1,2,3,4:5,6,7,8e0:Walk", [[1, 2, 3, 4], [5, 6, 7, 8]], "Walk", ""),
        (" 1, 2,3,4 : 5,6,7,8 : slow run ", [[1, 2, 3, 4], [5, 6, 7, 8]], "slow run", ""),
        ("1,?,?,4:NaN,6,7,?:2.0", [[1, 2, 3, 4], [6, 6, 7, 7]], "2.0", "filling in 4 missing"),
        ("1,2:5,6,7:walk", [[1, 2, 2, 2], [5, 6, 7, 7]], "walk", "padded to 4"),
    ],
)
def test_a_signal(data, capsys, line, samples, label, said):
    examples = data(f"{HEADER}@DATA\n0,0,0,0:0,0,0,0:2\n\n{line}").for_training()
    assert (examples.samples[1].tolist(), examples.labels[1]) == (samples, label)
    notes = capsys.readouterr().err
    assert said in notes and bool(said) == bool(notes)


def test_only_a_model_that_saw_padding_takes_another_length(data, capsys):
    new = data("@classLabel false\n@data\n1,2,3,4,5")
    assert new.for_model(Form((1, 6), padded=True)).samples.tolist() == [[[1, 2, 3, 4, 5, 5]]]
    assert new.for_model(Form((1, 4), padded=True)).samples.tolist() == [[[1, 2, 3, 4]]]
    assert "cutting the end off 1" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"takes signals of \(1, 4\)"):
        new.for_model(Form((1, 4)))


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("@timeStamps True\n@data\n(0,1),(2,3):2", "timestamps"),
        ("@targetLabel true\n@data\n1,2,3,4:0.5", "regression targets"),
        ("@classLabel false\n@data\n1,2,3,4", "no labels"),
        ("@data\n", "no signals"),
        ("1,2,3,4:2", "line 5: '1,2,3,4:2' comes before @data"),
        ("@data\n1,2,3,4", "line 6: the label is missing"),
        ("@data\n1,2,3,4:5,6,7,8", "label '5,6,7,8' is not among"),
        ("@data\n1,2,x,4:2", "sample 3 of a channel is 'x'"),
        ("@data\n1,2,1e99,4:2", "float32"),
        ("@data\n?,?:2", "all samples of a channel are missing"),
        ("@data\n1,2:2\n1,2:3,4:2", "line 7: it has 2 channels"),
        ("@dimensions 2\n@data\n1,2:2", "signals have 2"),
        (
            "@equalLength true\n@seriesLength 2\n@data\n0,5,1,5:2",
            "4 samples, but the file says that all have 2",
        ),
    ],
)
def test_refusals(data, rest, message):
    with pytest.raises(ValueError, match=message):
        data(HEADER + rest).for_training()
