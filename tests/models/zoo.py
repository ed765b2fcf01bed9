"""One small model of each kind, with a batch for it: each function returns (model, x, y)."""

import numpy as np

from tinygrad_nu import models

SIGNALS = np.sin(np.arange(4 * 2 * 9.0) ** 2).reshape(4, 2, 9)
TEXT = "héllo wörld\nনমস্কার 👩‍🔬"


def convnet():
    model = models.ConvNet(2, 9).add_conv1d(3, 2, "tanh", lr=0.2).add_max_pool1d(2)
    return model.set_fc_head([12, (4, "relu"), (2, "sigmoid")], lr=0.1), SIGNALS, np.eye(2)[[0, 1, 1, 0]]


def classifier():
    model = models.SignalClassifier(2, 9, ["ja", "nein", "weiß nicht"], width=3)
    return model.scale_inputs_like(SIGNALS), SIGNALS, np.array([0, 1, 2, 0])


def images():
    x = np.sin(np.arange(4 * 2 * 20.0) ** 2).reshape(4, 2, 4, 5)
    return models.ImageClassifier(2, (4, 5), 3, width=2).scale_inputs_like(x), x, np.array([0, 1, 2, 0])


def transformer(**options):
    tokenizer = models.Tokenizer.fit(TEXT, "grapheme")
    model = models.MiniTransformer(tokenizer.vocab_size, 5, 4, 2, 6, 1, lr=0.1, **options)
    model.tokenizer, ids = tokenizer, np.reshape(tokenizer.encode(TEXT)[:12], (2, 6))
    return model, ids[:, :-1], ids[:, 1:]


def gpt():
    options = {"learned_positions": True, "final_norm": True, "tied_head": True, "bias": False}
    return transformer(activation="gelu", dropout=0.2, init_std=0.3, dtype=np.float64, **options)


def window():
    tokenizer = models.Tokenizer.fit(TEXT, "word", lines=True)
    model = models.WindowTransformer(tokenizer.vocab_size, 3, 4, 2, dropout=0.1)
    model.tokenizer = tokenizer
    return model, *models.text_to_windows(TEXT, tokenizer, 3)


ZOO = {make.__name__: make for make in (convnet, classifier, images, transformer, gpt, window)}
