import tempfile
from pathlib import Path

import pytest

from harness import Server


@pytest.fixture
def server():
    # Not pytest's own folder, which other users cannot enter.
    with tempfile.TemporaryDirectory(prefix="tinkerbox-test-") as root:
        server = Server(Path(root).resolve())
        yield server
        server.stop()
