"""oversized.py PORT: a server whose replies never end: the headers of /headers, and any other body but that of /v2/."""

import sys

import web_standin


class Handler(web_standin.Handler):
    def answer(self):
        if self.route == "/v2/":
            return self.reply(200, {})
        if self.command != "GET" and not self.route.startswith("/lfs/"):
            return self.reply(401, b"", {"WWW-Authenticate": 'Basic realm="data"'})
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + (b"" if self.route == "/headers" else b"\r\n"))
        lines = (b"Filler: " + b"a" * 1000 + b"\r\n") * 1000
        while True:
            self.wfile.write(lines)


web_standin.serve(sys.argv[1], Handler)
