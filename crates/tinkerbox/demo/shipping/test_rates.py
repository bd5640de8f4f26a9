from rates import Parcel, postage


def test_one_letter():
    assert postage([Parcel(20)]) == 320


def test_two_bands():
    assert postage([Parcel(500), Parcel(501)]) == 860


def test_book_and_vase():
    parcels = [Parcel(900), Parcel(1500, fragile=True)]
    assert postage(parcels) == 1620
