"""A zip archive follows the end of the picture."""

import zipfile

with zipfile.ZipFile("postcard.png") as archive:
    print(archive.read("back.txt").decode())
