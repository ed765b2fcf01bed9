"""`tinygrad-nu tour`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .... import nn
from ....value import Value
from ...output_files import require_writable
from ...prompting import sample
from ...train import demos
from ...train.loop import train
from ...train.reporting import print_result
from ...train.runs import Run
from .. import options
from . import check, draw


def command(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the pictures and pages go.")] = Path("tour"),
    seed: options.Seed = 0,
    backend: options.BackendChoice = None,
) -> None:
    """Train the two demo models briefly, check them against gradients derived by hand, and draw them."""
    out.mkdir(parents=True, exist_ok=True)
    require_writable(out / "convnet.svg", "--out")

    _heading("1/4  A ConvNet learns to tell one cycle of a noisy sine from two")
    sines = demos.sine_job(epochs=10, lr=0.02, per_class=100, seed=seed)
    print_result(train(sines, Run(backend)))

    _heading("2/4  A transformer learns a text of 300 characters")
    text, model = demos.text_job(epochs=15, lr=0.005, seed=seed, batch_size=16)
    model.optimizer = nn.optim.Adam(model.parameters(), lr=0.005)  # far fewer steps than the demo's SGD
    before = sample(model, demos.PROMPT, 70, seed)
    print_result(train(text, Run(backend)))
    print(f"before: {before}\nafter:  {sample(model, demos.PROMPT, 70, seed)}")

    _heading("3/4  Autodiff against gradients derived by hand")
    check.command(brief=True)

    _heading("4/4  The graphs, with their values and gradients")
    jobs = {out / "convnet": sines, out / "transformer": text}
    losses = {stem: draw.example_loss(*draw.first_example(job)) for stem, job in jobs.items()}
    try:
        for stem, loss in losses.items():
            _draw(loss, stem, ".svg")
            draw.write(loss, page := stem.with_suffix(".html"))
            print(f"{page}  (open it in a browser to step through the backward pass)")
    except ImportError:
        for stem, loss in losses.items():
            _draw(loss, stem, ".dot")
        print('These are DOT text, since Graphviz is missing. For pictures: pip install "tinygrad_nu[draw]"')


def _heading(title: str) -> None:
    print(f"\n{title}", flush=True)


def _draw(loss: Value, stem: Path, suffix: str) -> None:
    forward, backward = stem.with_suffix(suffix), stem.with_name(f"{stem.name}-backward{suffix}")
    draw.write(loss, forward)
    draw.write(loss, backward, backward=True)
    print(f"{forward}, {backward}")
