"""Prices as whole cents. The tour finds the bug in this file, and mends it."""

from collections.abc import Iterable


def cents(price: str) -> int:
    return int(float(price) * 100)


def total(prices: Iterable[str]) -> int:
    return sum(map(cents, prices))
