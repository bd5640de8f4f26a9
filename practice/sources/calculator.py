#!/usr/bin/env python3
import os
import string
import sys

BANNED = string.ascii_letters + "_.,:'\"[]{}<\\"

print("Your sum?", flush=True)
line = sys.stdin.buffer.readline(80).decode(errors="replace")
if "**" in line or any(character in BANNED for character in line):
    print("Sums only.")
else:
    try:
        print(eval(line, {"__builtins__": {}, "flag": os.environ["FLAG"]}))
    except Exception:
        print("That does not add up.")
