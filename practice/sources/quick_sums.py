#!/usr/bin/env python3
import os
import random
import signal
import sys

signal.alarm(30)
for _ in range(100):
    left, right = random.randrange(10**6), random.randrange(10**6)
    sign, answer = random.choice([("+", left + right), ("-", left - right), ("*", left * right)])
    print(f"{left} {sign} {right} = ?", flush=True)
    if sys.stdin.readline().strip() != str(answer):
        print("No.")
        break
else:
    print(os.environ["FLAG"])
