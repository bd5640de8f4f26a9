import os
import secrets


def prime(bits: int) -> int:
    while True:
        candidate = secrets.randbits(bits) | 3 << bits - 2 | 1
        has_small_factor = any(candidate % divisor == 0 for divisor in range(3, 2000, 2))
        if candidate % 3 == 2 and not has_small_factor and pow(2, candidate - 1, candidate) == 1:
            return candidate


modulus, exponent = prime(1024) * prime(1024), 3
plaintext = int.from_bytes(os.environ["FLAG"].encode(), "big")
print(f"n = {modulus}\ne = {exponent}\nc = {pow(plaintext, exponent, modulus)}")
