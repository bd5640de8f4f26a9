#!/usr/bin/env python3
import base64
import os
import socket
from http.server import BaseHTTPRequestHandler


def cookie(role: str) -> str:
    return "visitor=" + base64.urlsafe_b64encode(f"role={role}".encode()).decode().rstrip("=")


class Site(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/staff":
            page = "<h1>Fresh bread</h1><a href=/staff>Staff</a>"
        elif cookie("staff") in self.headers.get("Cookie", ""):
            page = "The secret recipe: " + os.environ["FLAG"]
        else:
            page = "Only for the role staff."
        self.send_response(200)
        self.send_header("Set-Cookie", cookie("customer"))
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())


if __name__ == "__main__":
    Site(socket.socket(fileno=0), ("player", 0), None)  # type: ignore[arg-type]
