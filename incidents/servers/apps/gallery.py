"""gallery.py PORT cached|convert is a web server that starts a thread for each request."""

import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = int(sys.argv[1])
IS_CACHED = sys.argv[2] == "cached"


def make_thumbnail() -> bytes:
    return subprocess.run(["sleep", "0.15"], capture_output=True, check=True).stdout


class Gallery(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = b"thumbnail" if IS_CACHED else make_thumbnail()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", PORT), Gallery).serve_forever()
