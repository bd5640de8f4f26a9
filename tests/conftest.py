import shutil
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from harness import Server


@pytest.fixture
def server():
    # Not pytest's own folder, which other users cannot enter.
    with tempfile.TemporaryDirectory(prefix="tinkerbox-test-") as root:
        server = Server(Path(root).resolve())
        yield server
        server.stop()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
