import os
import secrets
from collections.abc import Iterator


def keystream(state: int) -> Iterator[int]:
    while True:
        state = (state * 1664525 + 1013904223) % 2**32
        yield from state.to_bytes(4, "big")


def encrypt(plaintext: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(plaintext, keystream(secrets.randbits(32))))


print(encrypt(b"Dear diary, today I learnt " + os.environ["FLAG"].encode()).hex())
