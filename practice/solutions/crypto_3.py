"""The keystream is the generator's whole state, and the diary's first word is known."""

import tarfile

with tarfile.open("found.tar.gz") as archive:
    member = archive.extractfile("diary.enc")
    sealed = bytes.fromhex(member.read().decode() if member else "")
state = int.from_bytes(sealed[:4], "big") ^ int.from_bytes(b"Dear", "big")
keystream = b""
while len(keystream) < len(sealed):
    keystream += state.to_bytes(4, "big")
    state = (state * 1664525 + 1013904223) % 2**32
print(bytes(a ^ b for a, b in zip(sealed, keystream)).decode())
