#!/usr/bin/env python3
import hashlib
import os
import sys

KEY, NONCE = os.urandom(32), os.urandom(12)


def encrypt(plaintext: bytes) -> str:
    keystream = hashlib.shake_256(KEY + NONCE).digest(len(plaintext))
    return bytes(a ^ b for a, b in zip(plaintext, keystream)).hex()


print("The last letter:", encrypt(os.environ["FLAG"].encode()), flush=True)
for letter in sys.stdin.buffer:
    print("Yours:", encrypt(letter.rstrip(b"\n")), flush=True)
