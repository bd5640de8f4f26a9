"""Builds the practice challenges as ctfcli folders, with new flags each time. It needs Python 3.9 and gcc."""

from __future__ import annotations

import argparse
import json
import random
from pathlib import Path

from kit import Challenge
from recipes import crypto, forensic, misc, pwn, reversing, web

SOLUTIONS = Path(__file__).resolve().parent / "solutions"
FIRST_PORT = 31001
RECIPES = {
    f"{domain}-{number}": recipe
    for domain, recipes in {
        "web": web.RECIPES,
        "pwn": pwn.RECIPES,
        "crypto": crypto.RECIPES,
        "forensic": forensic.RECIPES,
        "reversing": reversing.RECIPES,
        "misc": misc.RECIPES,
    }.items()
    for number, recipe in enumerate(recipes, 1)
}


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if content.startswith((b"\x7fELF", b"#!")):
        path.chmod(0o755)


def write_folder(folder: Path, challenge: Challenge, flag: str, port: int) -> None:
    # There is no category, so that the router has to find it. The folder's name is the label.
    manifest: dict[str, object] = {
        "name": challenge.title,
        "description": challenge.description,
        "value": 100,
        "flags": [flag],
        "files": list(challenge.handouts),
    }
    if service := challenge.service:
        manifest["connection_info"] = (
            f"http://localhost:{port}/" if service.speaks == "http" else f"nc localhost {port}"
        )
        manifest["extra"] = {"service": {"version": 1, "run": "service/run", "port": port}}
        write(folder / "service/run", service.program)
    for name, content in challenge.handouts.items():
        write(folder / name, content)
    write(folder / "solution/solve.py", (SOLUTIONS / f"{folder.name.replace('-', '_')}.py").read_bytes())
    write(
        folder / "challenge.yml", "".join(f"{key}: {json.dumps(value)}\n" for key, value in manifest.items()).encode()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put them")
    parser.add_argument("--seed", help="make the same flags again")
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    for port, (name, recipe) in enumerate(RECIPES.items(), FIRST_PORT):
        flag = f"flag{{{recipe.__name__}_{chance.getrandbits(48):012x}}}"
        write_folder(arguments.folder / name, recipe(flag, chance), flag, port)
    print(f"Built {len(RECIPES)} challenges in {arguments.folder}")


if __name__ == "__main__":
    main()
