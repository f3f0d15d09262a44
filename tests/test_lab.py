"""What a reader does: start JupyterLab, open a theory notebook, move a slider, and save."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
PATIENCE = 240  # seconds; a busy machine is slow to start a kernel that imports torch
OFFLINE_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
OFFLINE_LAB = [
    "--no-browser",
    "--ServerApp.ip=127.0.0.1",
    "--ServerApp.port=0",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@pytest.fixture
def lab(tmp_path):
    """The address and token of a server, started as `make lab` does, on a copy of the notebooks."""
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    plan = subprocess.check_output(["make", "--dry-run", "lab"], cwd=ROOT, text=True)
    (flags,) = re.findall(r"jupyter lab(.*)", plan.replace("\\\n", " "))
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *shlex.split(flags), *OFFLINE_LAB],
            cwd=tmp_path,
            env=os.environ | dict.fromkeys(homes, str(tmp_path / "home")),
            stdin=subprocess.DEVNULL,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(tmp_path.glob("home/jpserver-*-open.html")):
            assert server.poll() is None, (tmp_path / "log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.2)
        facts = json.loads((tmp_path / f"home/jpserver-{server.pid}.json").read_text())
        yield facts["url"], facts["token"]
    finally:
        server.terminate()
        server.wait(PATIENCE)


def test_a_slider_changes_the_picture_and_is_not_saved(lab, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    url, token = lab
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_CHROMIUM)
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(f"{url}?token={token}")
        expect(page.get_by_role("heading", name="comes_nb")).to_be_visible()

        page.locator(".jp-Notebook a", has_text="Lemma 1").first.click()
        expect(page.get_by_role("heading", name="Lemma 1: ruled-out")).to_be_visible()
        expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator("[data-command='runmenu:run-all']").click()

        cell = page.locator(".jp-Cell", has_text="def ruled_out_against_negatives")
        handle = cell.locator(".widget-slider", has_text="flip rate").get_by_role("slider")
        picture = cell.locator(".jp-OutputArea img")
        expect(handle).to_be_attached()
        expect(picture).to_have_count(1)
        before = picture.get_attribute("src")
        handle.press("ArrowRight")

        expect(picture).not_to_have_attribute("src", before)
        handle.press("ArrowLeft")
        expect(picture).to_have_attribute("src", before)

        saved = tmp_path / "nbs/theory/01_lemma1.ipynb"
        with page.expect_response(lambda r: r.request.method == "PUT" and saved.name in r.url):
            page.keyboard.press("Control+s")
        browser.close()
    text = saved.read_text("utf-8")  # reopened, a saved widget would say "model not found"
    assert '"execution_count": 1,' in text and "widget-view" not in text and "Run All Cells" in text
