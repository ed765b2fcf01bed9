"""Frames a second while the explorer pans a fully unfolded transformer of 12 blocks.

Run `python benchmarks/explorer.py`. It needs Playwright and a `chromium` on the PATH, and uses no GPU.
"""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

import tinygrad_nu as tn
from tinygrad_nu import models

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
STROKES, MOVES, PIXELS = 8, 30, 20  # drags with the mouse, movements in each, and the length of a movement

# A frame counts only if it shows the graph in a new place, and the clock runs only during a drag.
COUNT_FRAMES = """() => {
    const world = document.getElementById("world"), times = (window.frameTimes = []);
    let last = world.style.transform;
    requestAnimationFrame(function frame() {
        if (world.style.transform !== last) times.push(performance.now());
        last = world.style.transform;
        requestAnimationFrame(frame);
    });
}"""


def frame_lengths(page: Page) -> list[float]:
    """Milliseconds between frames, while dragging down the graph so that new nodes keep coming into view."""
    lengths = []
    for _ in range(STROKES):
        page.mouse.move(400, 100 + MOVES * PIXELS)
        page.mouse.down()
        page.mouse.move(400, 100, steps=MOVES)
        page.mouse.up()
        lengths += np.diff(page.evaluate("frameTimes.splice(0)")).tolist()
    return lengths


def main() -> None:
    tn.seed(0)
    loss = models.MiniTransformer(25, layers=12).loss(*np.random.default_rng(0).integers(25, size=(2, 32)))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "page.html"
        tn.explore(loss, path)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        print(f"Chromium {browser.version}, 1280 x 800, a page of {path.stat().st_size / 1e6:.1f} MB")
        for zoom, keys in {"at reading size": [], "zoomed all the way out": ["f"]}.items():
            page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
            page.goto(path.as_uri())
            page.click("#unfold-all")
            for key in ["End", *keys]:
                page.keyboard.press(key)
            page.evaluate(COUNT_FRAMES)
            lengths = frame_lengths(page)
            rate = 1000 / statistics.mean(lengths)
            print(f"{zoom}: {rate:.0f} frames a second; slowest of {len(lengths)}: {max(lengths):.0f} ms")
            page.close()


if __name__ == "__main__":
    main()
