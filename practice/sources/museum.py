#!/usr/bin/env python3
import os
import posixpath
import socket
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

ROOMS = {
    "/hall": " ".join(f"<a href=/{name}>{name}</a>" for name in ["scytale", "disc", "rotor"]),
    "/hall/scytale": "A strip of leather around a rod.",
    "/hall/disc": "Two alphabets on one pin.",
    "/hall/rotor": "Twenty-six wires in a wheel.",
    "/back-room/fourth": os.environ.get("FLAG", "The flag is on the server."),
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path = unquote(self.path.replace("../", ""))
        page = ROOMS.get(posixpath.normpath("/hall" + path), "")
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())


if __name__ == "__main__":
    Site(socket.socket(fileno=0), ("player", 0), None)  # type: ignore[arg-type]
