"""The flag is in the lowest bit of each colour, along the first row."""

import zlib
from pathlib import Path

picture = Path("today.png").read_bytes()
first_row = zlib.decompressobj().decompress(picture[picture.index(b"IDAT") + 4 :])[1 : 1 + 160 * 3]
bits = "".join(str(colour & 1) for colour in first_row)
print(bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits), 8)).split(b"\0")[0].decode())
