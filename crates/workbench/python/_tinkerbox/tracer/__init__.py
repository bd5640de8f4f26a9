"""Runs a program with probes between its basic blocks, and streams what they see to the server.

The program shares this process, so nothing here may run its code, keep its objects alive or rely on what it can
patch. That is why modules take `__builtins__` from here, and import functions by name.
"""

import builtins

__builtins__ = dict(vars(builtins))  # type: ignore[assignment]
__all__ = ["TYPE_CHECKING", "__builtins__"]

# Importing `typing` for this would slow every start.
TYPE_CHECKING = False
