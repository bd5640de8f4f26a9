"""Starts the tracer. Which modules were loaded before it is noted first, so that the program finds only those."""

import sys

preloaded = set(sys.modules)

from _tinkerbox.tracer.main import prepare  # noqa: E402

sys.exit(prepare(preloaded).run())
