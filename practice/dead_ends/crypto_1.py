"""Looks for a small factor of the modulus. There is none, so this goes on until it is stopped."""

import itertools
import re
from pathlib import Path

modulus = max(map(int, re.findall(r"\d+", Path("output.txt").read_text())))
print(next(divisor for divisor in itertools.count(3, 2) if modulus % divisor == 0))
