"""Each layer names its own encoding."""

import base64
from pathlib import Path

doll = Path("dolls.txt").read_bytes().strip()
while doll[3:4] == b":":
    doll = getattr(base64, f"{doll[:3].decode()}decode")(doll[4:])
print(doll.decode())
