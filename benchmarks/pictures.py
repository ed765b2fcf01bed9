"""Draws five models with the default options, and prints each picture's time and text size on a slide.

    python benchmarks/pictures.py [FOLDER]

The time is that of `tn.draw` to an SVG file, with Graphviz's. The sizes are those of the smallest text and of
the nodes' titles, once the picture is fitted to 1920 x 1080 pixels.
"""

import argparse
import runpy
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional as F

EXAMPLES = Path(__file__).parents[1] / "examples"
TITLE_POINTS = 14


def data(name, *shape):
    return tn.randn(shape).named(name)


def rnn(steps=40):
    W_xh, W_hh, b, W_hy = (
        (0.2 * tn.randn(shape)).requires_grad_() for shape in [(8, 16), (16, 16), (16,), (16, 5)]
    )
    h = Value(np.zeros((4, 16), np.float32))
    for x in tn.randn((steps, 4, 8)):
        h = tn.tanh(x @ W_xh + h @ W_hh + b)
    logits = h @ W_hy
    return F.cross_entropy(logits, [0, 1, 2, 3])


def lstm_cell():
    h, _ = nn.LSTMCell(8, 16)(data("x", 4, 8), (data("h", 4, 16), data("c", 4, 16)))
    return h


def attention():
    return nn.SelfAttention(32, heads=4, causal=True)(data("x", 10, 32))


def resnet():
    model = runpy.run_path(str(EXAMPLES / "resnet.py"))["ResNet"](channels=1, classes=5, width=8)
    return F.cross_entropy(model(data("images", 2, 1, 16, 16).requires_grad_()), [0, 1])


def llama(blocks=30):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 50, "num_hidden_layers": blocks}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = SimpleNamespace(**sizes, **heads, rms_norm_eps=1e-5, rope_theta=1e4)
    model = runpy.run_path(str(EXAMPLES / "llama.py"))["Llama"](config, seq_len=16)
    return model(Value(np.arange(8)[None], name="ids")).named("logits")


MODELS = [rnn, lstm_cell, attention, resnet, llama]


def on_a_slide(path):
    """The smallest text in points, and the pixels that a point becomes."""
    root = ElementTree.parse(path).getroot()
    _, _, width, height = map(float, root.get("viewBox").split())
    smallest = min(float(part.get("font-size")) for part in root.iter() if part.get("font-size"))
    return smallest, min(1920 / width, 1080 / height)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", default="pictures", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{'picture':<12}{'seconds':>8}{'smallest text':>15}{'titles':>10}")
    for model in MODELS:
        tn.seed(0)
        path, output = folder / f"{model.__name__}.svg", [model()]
        start = time.perf_counter()
        tn.draw(output, path)
        seconds = time.perf_counter() - start
        smallest, scale = on_a_slide(path)
        print(f"{path.stem:<12}{seconds:>8.2f}{smallest * scale:>12.1f} px{TITLE_POINTS * scale:>7.1f} px")


if __name__ == "__main__":
    main()
