"""Notices changes in the parts of a value that are not shown.

Work is counted in units, about one for each number in a list. A run has an allowance that grows with every check,
so that a large value in a long loop cannot make tracing quadratic.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from marshal import dumps

from . import TYPE_CHECKING, __builtins__  # noqa: F401
from .inspection import entries, is_flat, shape_of

if TYPE_CHECKING:
    from typing import Any

_FIRST_ALLOWANCE = 8_000_000
_UNITS_PER_CHECK = 100
_ALWAYS_AFFORDABLE = 400
_UNITS_PER_VISIT = 60
_PIECE = 512
_OBJECT_DEPTH = 2
_SEQUENCES = (list, tuple, set, frozenset, deque)


def flat_key(items: list[Any]) -> bytes | None:
    """Bytes that stand for a short list of numbers or strings. The list must be a private copy."""
    if not is_flat(items):
        return None
    try:
        # The later format is slower, but writes a long string only once.
        return dumps(items, 2 if items and type(items[0]) is not str and type(items[0]) is not bytes else 4)
    except ValueError:
        return None


class Fingerprints:
    def __init__(self) -> None:
        self._allowance = _FIRST_ALLOWANCE

    def take(self, roots: list[Any], expected_cost: int) -> tuple[int | None, int]:
        """The fingerprint, or None if it costs too much now; and what it costs at least."""
        self._allowance += _UNITS_PER_CHECK
        limit = max(self._allowance // 4, _ALWAYS_AFFORDABLE)
        if expected_cost > limit:
            return None, expected_cost
        fingerprint, spent, needed = _walk(roots, limit)
        self._allowance -= spent
        return fingerprint, needed


def _walk(roots: list[Any], limit: int) -> tuple[int | None, int, int]:
    parts: list[object] = []
    visited: set[int] = set()
    pending, spent = [(root, 0) for root in roots], 0
    while pending:
        value, depth = pending.pop()
        kind = type(value)
        if kind is str or kind is bytes or value is None or kind is bool:
            parts.append(value)
            continue
        if kind is int or kind is float:
            parts.append(dumps(value, 2))
            continue
        if id(value) in visited:
            continue
        visited.add(id(value))
        shape = shape_of(value)
        size = _size(value, shape.base, shape.full_name)
        if spent + size > limit:
            return None, spent, 2 * spent + size
        spent += size + _UNITS_PER_VISIT
        parts.append(id(kind))
        if shape.base in _SEQUENCES:
            items = list(shape.base.__iter__(value))
        elif shape.base is dict:
            items = [*dict.keys(value), *dict.values(value)]
        elif shape.base is OrderedDict:
            items = [part for pair in entries(value, OrderedDict, size) for part in pair]
        elif size:
            parts.append(hash(bytes(bytearray.copy(value)) if shape.base is bytearray else value.tobytes()))
            continue
        elif shape.is_code or depth >= _OBJECT_DEPTH or not (shape.has_dict or shape.slots):
            parts.append(id(value))
            continue
        else:
            items, depth = [item for _, item in shape.attributes(value, _PIECE)], depth + 1
        for start in range(0, len(items), _PIECE):
            piece = items[start : start + _PIECE]
            key = flat_key(piece)
            if key is None:
                spent += len(piece) * _UNITS_PER_VISIT // 3
                if spent > limit:
                    return None, spent, 2 * spent
                pending += [(item, depth) for item in piece]
                parts.append(len(piece))
            else:
                spent += len(key) // 16
                parts.append(hash(key))
    return hash(tuple(parts)), spent, spent


def _size(value: Any, base: Any, full_name: str) -> int:
    """The units that a container's own items take, and 0 for anything else."""
    size: int = 0
    if base in _SEQUENCES:
        size = base.__len__(value)
    elif base is dict or base is OrderedDict:
        size = 2 * dict.__len__(value)
    elif base is bytearray:
        size = bytearray.__len__(value) // 16 + 1
    elif full_name == "array.array":
        size = len(value) // 2 + 1
    elif full_name == "numpy.ndarray" and not value.dtype.hasobject:
        size = value.nbytes // 16 + 1
    return size
