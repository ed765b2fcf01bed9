"""Tables, arrays and texts as people save them."""

import io
import zipfile

import numpy as np
import pytest

from tinygrad_nu.tools.data import array_files, text_files
from tinygrad_nu.tools.data.datasets import Dataset
from tinygrad_nu.tools.data.examples import Layout
from tinygrad_nu.tools.data.number_formats import Mark, number
from tinygrad_nu.tools.data.signal_files import read_signals
from tinygrad_nu.tools.data.text_files import read_text

SAMPLES = [[0.5, -1, 1234.5], [2, 0.25, 3]]
FRENCH = "Le café était fermé, et l'été s'achevait.\nNous sommes allés à la rivière, déjà très tôt.\n" * 5


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def npz(**arrays):
    data = io.BytesIO()
    np.savez(data, **arrays)
    return data.getvalue()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,0.5,-1,1234.5\nb,2,.25,3", {}),
        ("a;0,5;-1;1.234,5\r\nb;2;0,25;3\r\n", {}),
        ("a\t0,5\t−1\t1 234,5\rb\t2\t0,25\t3\r", {}),
        ("  a   5e-1 \t-1.0  1234.5\n  b  2.  2.5E-01   +3\n", {}),
        ('"a","0.5","-1","1,234.5"\n"b","2","0.25","3"\n', {}),
        ("a, 0.5, -1, 1234.5,,\n,,,,,\nb, 2, 0.25, 3,,\n\n", {}),
        ("Trial 7\n\nname,p,q,r\na,0.5,-1,1234.5\n# a pause\nb,2,0.25,3\n", {}),
        ("sep=;\nname;p;q;r\na;0,5;-1;1234,5\nb;2;0,25;3\n", {}),
        (",,,,\n,name,p,q,r\n,a,0.5,-1,1234.5\n,b,2,0.25,3\n", {}),
        (",0,1,2,label\n0,0.5,-1,1234.5,a\n1,2,0.25,3,b\n", {}),
        ("p,Class,q,r\n0.5,a,-1,1234.5\n2,b,0.25,3\n", {}),
        ("p,kind,q,r\n0.5,a,-1,1234.5\n2,b,0.25,3\n", {"label": "KIND"}),
        ("0.5,a,-1,1234.5\n2,b,0.25,3\n", {"label": "2"}),
        ("0.5,-1,1234.5,a\n2,0.25,3,b\n", {"label": "last"}),
        ("id,label,p,q,r,remark\n7,a,0.5,-1,1234.5,ok\n9,b,2,0.25,3,hm\n", {"ignore": ("id", "6")}),
        ("kind,400,415,490\na,0.5,-1,1234.5\nb,2,0.25,3\n", {"header": True}),
    ],
)
def test_forms_of_one_table(file, text, said):
    signals = read_signals(file(text), Layout(**said))
    assert (signals.labels, signals.samples.tolist()) == (["a", "b"], SAMPLES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1,5,3\nb,1,,3\n", "line 2, column 3: the sample is missing"),
        ("label,p,q,r\n\na,1,NaN,3\nb,1,5,3\n", r"line 3, column 3 \('q'\): the sample is missing"),
        ("a,1,5,3\nb,1,inf,3\n", "line 2, column 3: 'inf' is not a number"),
        ("a,1,5,3\nb,1,1e39,3\n", "too large for float32"),
        ("#1,1,5,3\n#2,x,5,3\n#1,1,5,3\n", "line 2, column 2: 'x' is not a number"),
        ("a,1,5\nb,1,5,3\na,1,5,3\n", "line 1, column 4: this row ends after 3 cells"),
        ("a,1,5,3\nb,1,5,3\na,1,5,3,4\n", "line 3, column 5: .* Remove what is extra"),
        ("a,1,5,3\n,1,5,3\n", "line 2, column 1: the label is missing"),
        ("a;0,5;5;3\nb;0.5;5;3\n", "line 2, column 2: '0.5' does not use the decimal comma"),
        ("a\t1,234\t5\t3\nb\t1\t5\t3\n", "line 1, column 2: .* decimals or thousands"),
        ("a;1.234;5;3\nb;1;5;3\n", "line 1, column 2: .* decimals or thousands"),
        ("label,p,q\n", "no rows of numbers"),
        (" \n", "is empty"),
    ],
)
def test_faults_are_reported_in_place(file, text, message):
    with pytest.raises(ValueError, match=message):
        read_signals(file(text), Layout())


@pytest.mark.parametrize(("mark", "first"), [(Mark.point, 1234), (Mark.comma, 1.234)])
def test_an_option_settles_the_decimal_mark(file, mark, first):
    signals = read_signals(file("a;1,234;5;3\nb;1;5;3\n"), Layout(decimal=mark))
    assert signals.samples[0, 0] == np.float32(first)


@pytest.mark.parametrize("cell", ["nan", "inf", "1_0", "0x10", "1,23", "--1", "1e", ".", ""])
def test_what_is_not_a_number(cell):
    assert number(cell) is None


def test_a_header_of_numbers_is_announced_and_can_be_overruled(file, capsys):
    path = file("ramp,10,20,30,40\nflat,1,1,1,1\nflat,2,2,2,2\n")
    assert read_signals(path, Layout()).labels == ["flat", "flat"]
    assert "--no-header" in capsys.readouterr().err
    assert read_signals(path, Layout(header=False)).labels == ["ramp", "flat", "flat"]


def test_a_column_that_counts_the_rows_is_pointed_out(file, capsys):
    read_signals(file("label,id,p,q\n" + "".join(f"{n % 2},{n},0.5,7\n" for n in range(9))), Layout())
    assert "--ignore 2" in capsys.readouterr().err


def test_an_unknown_column_lists_the_known_ones(file):
    with pytest.raises(ValueError, match=r"no column 'kind'\. Its columns are 'label', 'p', 'q'"):
        read_signals(file("label,p,q\na,1,5\nb,3,4\n"), Layout(label="kind"))


def test_a_trained_model_finds_its_columns_by_name(file):
    signals = read_signals(file("r,p,q\n1234.5,0.5,-1\n3,2,0.25\n"), Layout(), 3, ["p", "q", "r"])
    assert (signals.labels, signals.samples.tolist()) == (None, SAMPLES)
    with pytest.raises(ValueError, match=r"lacks columns .*'q'"):
        read_signals(file("r,p,z\n1,5,3\n"), Layout(), 3, ["p", "q", "r"])


def test_arrays_keep_their_channels(file):
    x = np.arange(24).reshape(2, 3, 4)
    signals = Dataset(file(npz(labels=np.array(["é", "b"]), data=x), "data.NPZ"), Layout()).for_training()
    assert (signals.labels, signals.samples.tolist()) == (["é", "b"], x.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npz(x=np.ones((2, 4))), r"holds 'x \(2, 4\)'"),
        (npz(x=np.ones((2, 4)), y=[1, 2, 3]), "2 examples but 3 labels"),
        (npz(x=[[1, 2], [np.nan, 4]], y=[1, 2]), r"x\[1, 0\] is nan"),
        (npz(x=np.ones((2, 4), complex), y=[1, 2]), "real numbers"),
        (npz(x=np.ones((2, 4)), y=np.array([print, 2], object)), "cannot be read as .npz"),
        (npz(x=np.ones((2, 4)), y=[1, 2])[:-30], "cannot be read as .npz"),
    ],
    ids=["no labels", "lengths", "nan", "complex", "pickle", "cut"],
)
def test_faulty_arrays(file, content, message):
    with pytest.raises(ValueError, match=message):
        Dataset(file(content, "data.npz"), Layout()).for_training()


def test_damaged_archives_are_refused_by_name(file, rng):
    archive = io.BytesIO()
    np.savez_compressed(archive, x=np.ones((2, 4)), y=[1, 2])
    for whole in (archive.getvalue(), npz(x=np.ones((2, 4)), y=[1, 2])):
        for _ in range(150):
            data = bytearray(whole)
            data[rng.integers(len(data))] = rng.integers(256)
            try:
                assert (
                    Dataset(file(data, "data.npz"), Layout()).for_training().samples.tolist()
                    == [[[1] * 4]] * 2
                )
            except ValueError as refusal:
                assert "data.npz" in str(refusal)


def test_the_size_limit_holds_before_and_after_unpacking(file, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_BYTES", 1000)
    monkeypatch.setattr(array_files, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than the limit"):
        read_text(file("a" * 1001))
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packing:
        packing.writestr("x.npy", bytes(5000))
    with pytest.raises(ValueError, match="unpacks to more"):
        Dataset(file(archive.getvalue(), "data.npz"), Layout()).for_training()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends(file, capsys, encoding, ending):
    assert "".join(read_text(file(FRENCH.replace("\n", ending).encode(encoding)))) == FRENCH
    assert ("--encoding" in capsys.readouterr().err) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("text", ["🙂🙃 👩‍🔬\n", "আমি বাংলায় গান গাই\n", "é", "a+b-c +AGE-\n"])
def test_utf8_wins_however_little_it_looks_like_prose(file, text):
    assert read_text(file(text)) == [text]


def test_a_named_encoding_is_obeyed(file):
    path = file("при".encode("cp1251"))
    assert read_text(path, "cp1251") == ["при"]
    with pytest.raises(ValueError, match="is not utf-8 text"):
        read_text(path, "utf-8")
    with pytest.raises(ValueError, match="no encoding called 'klingon'"):
        read_text(path, "klingon")


def test_binary_data_is_not_text(file, rng):
    with pytest.raises(ValueError, match="does not look like text"):
        read_text(file(rng.bytes(5000)))


def test_rows_may_span_the_pieces_of_a_long_text(file, monkeypatch):
    monkeypatch.setattr(text_files, "PIECE", 3)
    assert read_signals(file("a,0.5,-1,1234.5\r\nb,2,0.25,3"), Layout()).samples.tolist() == SAMPLES
