"""An encoder and a decoder with attention (Bahdanau, Cho and Bengio, 2015) that rewrite dates.

    python examples/seq2seq.py

They learn that "Friday 3 March 1989" is "1989-03-03". The picture shows where the decoder looks for each
character that it writes. Nobody tells it where to look.
"""

import argparse
import datetime
import string

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import functional as F

FORMATS = ["{0:%A} {0.day} {0:%B %Y}", "{0:%B} {0.day}, {0:%Y}", "{0.day} {0:%b %Y}", "{0:%d/%m/%Y}"]
CHARACTERS = "_ ,-/" + string.digits + string.ascii_letters  # "_" pads a source, and starts an answer
SOURCE_LENGTH, ANSWER_LENGTH, HELD_OUT, BATCH, WIDTH = 27, 10, 500, 32, 32


class Seq2Seq(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(len(CHARACTERS), WIDTH)
        self.encoder = nn.GRU(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRUCell(2 * WIDTH, WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, len(CHARACTERS))

    def forward(self, source, answer=None):
        """Logits and attention. Each step reads the last character of `answer`, or else its own guess."""
        memory, _ = self.encoder(self.embed(source))  # (N, S, WIDTH)

        def step(state, right):
            h, context, last = state
            h = self.decoder(tn.concatenate([self.embed(last), context], axis=1), h)
            scores = tn.einsum("nsw,nw->ns", memory, self.query(h)) / WIDTH**0.5
            attention = tn.masked_softmax(scores, source != 0)
            context = tn.einsum("ns,nsw->nw", attention, memory)
            logits = self.head(context)
            return (h, context, logits.argmax(-1) if right is None else right), (logits, attention)

        zeros = np.zeros((len(source), WIDTH), np.float32)
        start = zeros, zeros, np.zeros(len(source), int)
        _, (logits, attention) = tn.scan(step, start, None if answer is None else answer.T, ANSWER_LENGTH)
        return logits.swapaxes(0, 1), attention.swapaxes(0, 1)  # (N, T, characters) and (N, T, S)


def encode(texts, length):
    return np.array([[CHARACTERS.index(c) for c in text.ljust(length, "_")] for text in texts])


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--steps", type=int, default=1200)
parser.add_argument("--output", default="seq2seq.png")
options = parser.parse_args()
tn.seed(0)
rng = np.random.default_rng(0)
dates = [datetime.date(1900, 1, 1) + datetime.timedelta(int(n)) for n in rng.permutation(73_000)[:10_000]]
texts = [FORMATS[n % len(FORMATS)].format(date) for n, date in enumerate(dates)]
sources, answers = encode(texts, SOURCE_LENGTH), encode(map(str, dates), ANSWER_LENGTH)

model = Seq2Seq()
optimizer = nn.optim.Adam(model.parameters(), lr=1e-2)
schedule = nn.optim.WarmupCosineLR(optimizer, options.steps // 20, options.steps)


@tn.jit
def train_step(source, answer):
    optimizer.zero_grad()
    logits, _ = model(source, answer)
    loss = F.cross_entropy(logits.reshape(-1, len(CHARACTERS)), answer.reshape(-1))
    loss.backward()
    nn.clip_grad_norm(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    return loss


for done in range(1, options.steps + 1):
    rows = rng.integers(HELD_OUT, len(dates), BATCH)
    loss = train_step(sources[rows], answers[rows])
    if done % 100 == 0:
        print(f"step {done}: loss {loss.item():.4f}", flush=True)

with tn.no_grad():
    logits, attention = model(sources[:HELD_OUT])
guesses = logits.argmax(-1).numpy()
print(f"unseen dates exactly right: {(guesses == answers[:HELD_OUT]).all(1).mean():.1%}")

figure, axes = plt.subplots(1, 2, figsize=(8, 2.6), layout="constrained", width_ratios=[*map(len, texts[:2])])
for axis, text, guess, weights in zip(axes, texts, guesses, attention.numpy()):
    written = "".join(CHARACTERS[n] for n in guess)
    print(f"{text} -> {written}")
    axis.imshow(weights[:, : len(text)], cmap="Blues", vmin=0, vmax=1)
    axis.set_xticks(range(len(text)), text)
    axis.set_yticks(range(len(written)), written)
    axis.set(xlabel="read", ylabel="written")
figure.suptitle("Where the decoder looks")
figure.savefig(options.output, dpi=80)
