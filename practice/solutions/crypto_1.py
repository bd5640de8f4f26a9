"""The cube of so short a message is less than the modulus, so its cube root is the message."""

from pathlib import Path

cube = int(Path("output.txt").read_text().split()[-1])
root = 0
for bit in reversed(range(cube.bit_length() // 3 + 1)):
    if (root | 1 << bit) ** 3 <= cube:
        root |= 1 << bit
print(root.to_bytes((root.bit_length() + 7) // 8, "big").decode())
