"""Finds which of a call's variables have changed."""

from __future__ import annotations

from sys import version_info

from . import TYPE_CHECKING, __builtins__  # noqa: F401
from .fingerprint import Fingerprints, flat_key
from .inspection import Shape, shapes
from .values import LARGE, TOO_DEEP, VOLATILE, show

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_OPTIMIZED = 1
_SHORT_LIST = 256
_NOTHING = object()
_HAS_SNAPSHOTS = version_info < (3, 13)


class Comparer:
    """What the calls of one run share."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._fingerprints = Fingerprints()
        self._notify: Callable[[str], None] | None = notify

    def fingerprint(self, roots: list[Any], expected_cost: int) -> tuple[int | None, int]:
        taken = self._fingerprints.take(roots, expected_cost)
        if taken[0] is None and self._notify:
            notify, self._notify = self._notify, None
            notify(
                "Some values were too large to compare whole at every step. Those count as changed when their shown "
                "part or length changes, or when the block assigns into them."
            )
        return taken


class Variables:
    """A call's variables as last reported. Only numbers and strings are held, so no lifetime grows."""

    __slots__ = ("_comparer", "_namespace", "_scalars", "_snapshot", "is_volatile", "names", "watched")

    def __init__(self, frame: FrameType, names: tuple[str, ...], comparer: Comparer) -> None:
        self.names = names
        self._comparer = comparer
        self._scalars: dict[str, Any] = {}
        # For values that may change in place: the text, the fingerprint of the rest, and that fingerprint's cost.
        self.watched: dict[str, tuple[str, object, int]] = {}
        self.is_volatile = False
        self._namespace: Any = None
        self._snapshot: Any = None
        if not frame.f_code.co_flags & _OPTIMIZED:
            self._namespace = _namespace_of(frame)
            # A call can rebind a module's names, so these are never all known.
            self.watched[""] = ("", None, 0)
        elif _HAS_SNAPSHOTS:
            self._snapshot = frame.f_locals
            self._snapshot.clear()

    def changes(self, frame: FrameType, names: tuple[str, ...], stores: tuple[str, ...]) -> str:
        """A record's fields for those of `names` that changed. `stores` are those that were assigned into."""
        snapshot, kept = self._snapshot, None
        if snapshot:
            kept = snapshot.copy()
        scalars, fields = self._scalars, ""
        try:
            get = frame.f_locals.get if self._namespace is None else dict.get.__get__(self._namespace)
            for name in names:
                value = get(name, _NOTHING)
                old = scalars.get(name, _NOTHING)
                if type(value) is int and type(old) is int and -LARGE < value < LARGE:
                    if value != old:
                        scalars[name] = value
                        fields = f"{fields}\t{name}={value}"
                elif value is not old or name in self.watched:
                    fields += self._change(name, value, old, stores)
            return fields
        finally:
            # Reading `f_locals` fills the dictionary that `locals()` returns, which would keep deleted objects alive.
            if snapshot:
                snapshot.clear()
                if kept:
                    snapshot.update(kept)

    def _change(self, name: str, value: Any, old: Any, stores: tuple[str, ...]) -> str:
        kind = type(value)
        if kind is int or kind is str or kind is float or kind is bool or value is None or kind is bytes:
            self._scalars[name] = value
            if old is _NOTHING:
                self.watched.pop(name, None)
            elif kind is type(old) and (value == old if kind is not float else _same_float(value, old)):
                return ""
            return f"\t{name}={value!r}" if kind is float else f"\t{name}={show(value, [])}"
        if old is not _NOTHING:
            del self._scalars[name]
        if value is _NOTHING or (shapes.get(id(kind)) or Shape(kind)).is_code:
            return f"\t{name}" if self.watched.pop(name, None) or old is not _NOTHING else ""
        return self._change_in_place(name, value, stores)

    def _change_in_place(self, name: str, value: Any, stores: tuple[str, ...]) -> str:
        old_text, old_fingerprint, cost = self.watched.get(name) or ("", None, 0)
        if (type(value) is list or type(value) is tuple) and len(value) <= _SHORT_LIST:
            key = flat_key(list(value))
            if key is not None:
                whole = hash((key, type(value)))
                if whole == old_fingerprint:
                    return ""
                text = show(value, [])
                self.watched[name] = (text, whole, 0)
                return f"\t{name}={text}" if text != old_text or "..." in text else ""
        cut: list[Any] = []
        text, fingerprint = show(value, cut), None
        has_changed = text != old_text
        if cut:
            roots = [part for part in cut if part is not TOO_DEEP and part is not VOLATILE]
            is_partly_unknown = False
            if len(roots) < len(cut):
                markers = set(map(id, cut))
                is_partly_unknown = id(TOO_DEEP) in markers
                self.is_volatile |= id(VOLATILE) in markers
            if roots:
                fingerprint, cost = self._comparer.fingerprint(roots, cost)
                if fingerprint is None or old_fingerprint is None:
                    is_partly_unknown = True
                elif fingerprint != old_fingerprint:
                    has_changed = True
            has_changed = has_changed or (is_partly_unknown and name in stores)
        self.watched[name] = (text, fingerprint, cost if cut else 0)
        return f"\t{name}={text}" if has_changed else ""


def _namespace_of(frame: FrameType) -> dict[str, Any]:
    """A module's or class body's variables, or none if reading them could be noticed."""
    if frame.f_code.co_name == "<module>":
        return frame.f_globals
    # Reading `f_locals` would write the cells, such as that of `super()`, into the class.
    namespace: Any = {} if _HAS_SNAPSHOTS and frame.f_code.co_cellvars else frame.f_locals
    return namespace if issubclass(type(namespace), dict) else {}


def _same_float(one: float, other: float) -> bool:
    """Zeros differ by their signs, and NaN is the same as NaN."""
    return (one == other or one != one) and repr(one) == repr(other)
