"""Puts a server under load and faults, and checks what the docs promise of it."""


class Broken(Exception):
    """A promise that the server did not keep."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise Broken(complaint)
