"""Random tables in random dialects are read exactly, and damaged ones are never misread in silence."""

import csv
import io
import random
from dataclasses import dataclass

import numpy as np
import pytest

from tinygrad_nu.tools.data.examples import Layout
from tinygrad_nu.tools.data.signal_files import read_signals

LABELS = [["0", "1", "2"], ["-1", "1"], ["walk", "run"], ["sit down", "a,b;c", 'say "hi"'], ["#1", "#2"]]
LABELS += [["বাংলা", "🙂"], ["1.0", "2.0"], ["x", "y"], ["none", "some"]]
TITLES = ["Gestures", "Recorded 2024-05-01, lab 3", "# rate: 100 Hz", "Run 7", "sensor A; left wrist"]


@dataclass
class Sample:
    x: np.ndarray
    labels: list
    top: list  # the lines above the rows
    rows: list
    separator: str
    label_last: bool
    ending: str
    encoding: str

    def read(self, path):
        lines = list(self.top)
        for row in self.rows:
            lines.append(written(row, self.separator))
        path.write_bytes((self.ending.join(lines) + self.ending).encode(self.encoding))
        return read_signals(path, Layout(label="last" if self.label_last else None))


def written(cells, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="").writerow(cells)
    return text.getvalue()


def random_table(r):
    rows, width, separator = r.randint(4, 12), r.randint(4, 9), r.choice(",;\t |")
    x = np.array([[r.randint(-9999, 9999) / 100 for _ in range(width)] for _ in range(rows)])
    form, mark = r.choice(["{}", "{:.2f}", "{:+.4f}", "{:.5e}"]), r.choice("..,")
    classes, last = r.choice(LABELS), r.random() < 0.3
    labels = [classes[row % len(classes)] for row in range(rows)]

    def arranged(label, cells):
        return [*cells, label] if last else [label, *cells]

    top = r.sample(TITLES, r.choice([0, 0, 1, 2])) + r.choice([[], [""], [separator * width]])
    if r.random() < 0.6:
        name = r.choice(["s{}", "t {}", "{}", "{}.5", "{}00"])
        names = [name.format(column + 1) for column in range(width)]
        top.append(written(arranged(r.choice(["label", "Class", "gesture"]), names), separator))
    cells = [[form.format(value).replace(".", mark) for value in row] for row in x.tolist()]
    ending, encoding = r.choice(["\n", "\r\n", "\r"]), r.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])
    return Sample(x, labels, top, list(map(arranged, labels, cells)), separator, last, ending, encoding)


def reads_exactly(seed, path):
    table = random_table(random.Random(seed))
    signals = table.read(path)
    assert signals.labels == table.labels
    np.testing.assert_array_equal(signals.samples, table.x.astype(np.float32))


def points_at_damage(seed, path):
    r = random.Random(seed)
    table = random_table(r)
    row = r.randrange(len(table.rows))
    column = r.randrange(table.x.shape[1]) + (not table.label_last)
    damage = r.choice([["oops"], ["NaN"], ["1e99"], [""], [], ["7", "7"]])
    table.rows[row][column : column + 1] = damage
    place = f"line {len(table.top) + row + 1}, column "
    if len(damage) == 1 and damage[0]:
        place += rf"{column + 1}\b"
    with pytest.raises(ValueError, match=place):
        table.read(path)


def survives_noise(seed, path):
    r = random.Random(seed)
    random_table(r).read(path)
    data = bytearray(path.read_bytes())
    for _ in range(r.randint(1, 8)):
        start = r.randrange(len(data) + 1)
        data[start : start + r.choice([0, 1, 5, 80])] = r.choices(
            b'",;\t \n\r\0#.-e1\xff\xc3', k=r.randint(0, 3)
        )
    path.write_bytes(data)
    try:
        signals = read_signals(path, Layout())
    except ValueError as refusal:
        assert str(path) in str(refusal)
    else:
        assert np.isfinite(signals.samples).all() and len(signals.labels) == len(signals.samples)


@pytest.mark.parametrize("holds", [reads_exactly, points_at_damage, survives_noise])
@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_random_tables(holds, count, tmp_path):
    for seed in range(count):
        holds(seed, tmp_path / "table.csv")
