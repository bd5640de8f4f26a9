"""Postage in cents. Each band's limit is the heaviest parcel that it takes."""

from dataclasses import dataclass

BANDS = [(500, 320), (2000, 540), (5000, 890)]


@dataclass
class Parcel:
    grams: int
    fragile: bool = False


def band_price(grams: int) -> int:
    for limit, price in BANDS:
        if grams <= limit:
            return price
    raise ValueError(f"{grams} g is too heavy")


def postage(parcels: list[Parcel]) -> int:
    total = 0
    for parcel in parcels:
        price = band_price(parcel.grams)
        if parcel.fragile:
            total = price * 2
        else:
            total += price
    if total > 5000:
        total = total * 9 // 10
    return total
