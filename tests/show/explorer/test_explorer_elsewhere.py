"""The explorer in Firefox, and inside a real Jupyter page that is served on loopback."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from tests.show.explorer import pages

pytestmark = pytest.mark.browser

# Neither program may call home.
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "browser.region.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.push.connection.enabled": False,
}
QUIET_JUPYTER = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
CELL = """import tinygrad_nu as tn
w = tn.Value([6.0, 8.0, 9.0, 10.0], requires_grad=True)
h = tn.tanh(w)
tn.explore(h.sum())"""


def test_in_firefox(tmp_path):
    from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys

    (path := tmp_path / "page.html").write_text(pages.built("transformer").html, encoding="utf-8")
    options = FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    options.add_argument("-headless")
    for name, setting in QUIET_FIREFOX.items():
        options.set_preference(name, setting)
    driver = shutil.which("geckodriver")
    assert driver, "Selenium would try to download geckodriver"
    with Firefox(options, FirefoxService(driver)) as firefox:
        firefox.set_window_size(1280, 900)
        firefox.get(path.as_uri())

        def one(selector):
            return firefox.find_element("css selector", selector)

        one("#next").click()
        assert one("#counter").text.startswith("step 1 /") and one(".receiver").is_displayed()
        one("#search").send_keys("attention weights", Keys.ENTER)
        assert one("#found").text == "1 of 2"
        cells = one(".attention .map")
        ActionChains(firefox).move_to_element_with_offset(
            cells, *[5 - cells.size["width"] // 2] * 2
        ).perform()
        assert one(".attention .readout").text == "query 0 “t” → key 0 “t”: weight 1"
        before = one(".selected").rect
        ActionChains(firefox).drag_and_drop_by_offset(one(".selected"), 40, 30).perform()
        assert one(".selected").rect["x"] == pytest.approx(before["x"] + 40, abs=1)
        firefox.get("about:blank")
        firefox.back()
        assert one("#counter").text.startswith(f"step {one('#position').get_property('value')} /")


@pytest.fixture
def jupyter(tmp_path):
    """The address of a notebook with one cell. The server chooses a free port, and notes it in a file."""
    import nbformat.v4

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "lesson.ipynb")
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    settings = dict.fromkeys(folders, str(tmp_path)) | {"JUPYTER_TOKEN": secrets.token_hex()}
    command = [sys.executable, "-m", "notebook", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    with subprocess.Popen([*command, *QUIET_JUPYTER], cwd=tmp_path, env=os.environ | settings) as server:
        try:
            while not any(tmp_path.glob("jpserver-*-open.html")):
                assert server.poll() is None, "Jupyter did not start"
                time.sleep(0.1)
            about = json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())
            yield f"{about['url']}notebooks/lesson.ipynb?token={about['token']}"
        finally:
            server.terminate()


def test_inside_jupyter(browser, jupyter):
    from playwright import sync_api as playwright

    with browser.new_page(viewport={"width": 1280, "height": 1000}) as page:
        page.set_default_timeout(120_000)
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto(jupyter)
        page.wait_for_selector(".jp-Notebook-ExecutionIndicator[data-status=idle]", state="attached")
        for _ in range(6):  # Jupyter says that it is idle before it has a kernel, and then ignores the keys
            page.locator(".jp-Cell .cm-content").first.press("Control+Enter")
            with contextlib.suppress(playwright.TimeoutError):
                page.wait_for_selector(".jp-OutputArea iframe", timeout=25_000)
                break
        explorer = page.frame_locator(".jp-OutputArea iframe")
        explorer.locator('.node[data-name="h"]').click()
        assert explorer.locator("#panel .source").inner_text() == "h = tn.tanh(w)"
        page.keyboard.press("End")  # the keys reach the explorer, and not the notebook
        assert "8.245e-9" in explorer.locator('.node[data-name="w"]').inner_text()
        assert hosts <= {"127.0.0.1", None}
