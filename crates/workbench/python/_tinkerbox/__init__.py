"""The programs that tinkerbox runs in the user's Python. They use only its standard library."""

import sys

if sys.version_info < (3, 9):  # noqa: UP036 - this is the check that the rest relies on
    sys.exit("it is Python " + sys.version.split()[0])
