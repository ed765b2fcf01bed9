"""A node knows the user's line, the notebook's cell, and the line inside one of our layers."""

import numpy as np
import pytest

from tinygrad_nu import Value, nn
from tinygrad_nu.support.provenance import Source


def test_a_node_knows_the_line_inside_our_layer():
    y = nn.Linear(2, 3, bias=False)(np.ones((1, 2)))
    assert y.source.file == __file__ and "nn.Linear(2, 3" in y.source.text
    assert Source.at(y._layer_site).file.endswith("linear.py") and "@" in Source.at(y._layer_site).text
    assert (Value(1.0, requires_grad=True) * 2)._layer_site is None


@pytest.mark.slow
def test_in_a_notebook_a_place_names_the_cell():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    cells = [
        "import tinygrad_nu as tn",
        "x = tn.Value(1.0, requires_grad=True)\ny = x * x",
        "print(y.source)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text) for text in cells])
    nbclient.execute(notebook)
    assert notebook.cells[-1].outputs[0].text == "cell [2], line 2\n"
