#!/usr/bin/env python3
"""Stands between a client and a real HTTP server on loopback, logs each request, and injects faults.

    fault_proxy.py PORT UPSTREAM_HOST:PORT [--log FILE] [--latency MS] [--rate BYTES_A_SECOND] [--rule RULE]...

The Host header is passed on, so signatures hold and a registry's Location headers lead back here. The log has a line
for each request, written before its reply ends: METHOD PATH STATUS REQUEST_BYTES REPLY_BYTES FAULT, where STATUS is 0
when no reply was sent and FAULT is the rule's action or "-".

With --referrers it stands in for the referrers API, which Distribution 2.8 lacks, and gives one referrer a page.

A RULE is words as a shell splits them. The first rule that fires is used.
  Which requests:  method=REGEX  path=REGEX (the query too)  header=REGEX (on "Name: value" lines)  not-header=REGEX
                   over=BYTES (a longer body)  nth=N (only that match)  from=N  times=N  chance=0.1 (seeded)
                   while=NAME (as long as the file LOG.NAME exists)
  do=drop               close the connection and forward nothing
  do=cut-request:BYTES  forward that much of the body, then close
  do=lose-reply         forward, then close without a reply
  do=cut-reply:BYTES    close after that much of the reply's body
  do=status:CODE        answer with CODE and forward nothing
  do=hasty-status:CODE  the same without reading the body, and close
  do=replace:CODE       forward, then answer with CODE
  do=late:CODE          answer with CODE, and forward half a second later
  do=delay:SECONDS      keep silent, then forward
  do=hold               forward nothing until the client hangs up or LOG.release exists; makes LOG.held
  do=mute               forward, then keep silent until the client hangs up
  do=forget             DELETE the address first, as when a registry forgets an upload
  do=redirect:ORIGIN    answer 307 with the same path at ORIGIN
  do=corrupt            flip the first bit of the reply's body
  do=garble             flip the first bit of the request's body
  do=pass               only apply the words below
  With any of them:  set='Name: value' (in the reply)  unset=Name (in the reply)  strip=Name (from the request)
                     body=TEXT (of a made-up reply; the default is a web page)  code=CODE (for the real one)
"""

import argparse
import hashlib
import http.client
import http.server
import json
import pathlib
import random
import re
import select
import shlex
import socket
import ssl
import tempfile
import threading
import time

PIECE = 64 * 1024
INDEX = "application/vnd.oci.image.index.v1+json"
HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding", "expect"}
WORDS = {"method", "path", "header", "not-header", "over", "nth", "from", "times", "do"}
WORDS |= {"set", "unset", "strip", "body", "code", "chance", "while"}


class Rule:
    def __init__(self, text):
        self.pairs = [tuple(word.split("=", 1)) for word in shlex.split(text)]
        self.words = dict(self.pairs)
        if self.words.keys() - WORDS:
            raise ValueError(text)
        self.action, _, self.argument = self.words.get("do", "pass").partition(":")
        self.first = int(self.words.get("nth", self.words.get("from", 1)))
        self.times = 1 if "nth" in self.words else float(self.words.get("times", "inf"))
        self.seen = 0
        self.random = random.Random(text)
        self.lock = threading.Lock()

    def all(self, name):
        return [value for key, value in self.pairs if key == name]

    def fires(self, request):
        headers = "".join(f"{name}: {value}\n" for name, value in request.headers.items())
        if not (
            re.fullmatch(self.words.get("method", ".*"), request.command)
            and re.search(self.words.get("path", ""), request.path)
            and all(re.search(pattern, headers, re.I | re.M) for pattern in self.all("header"))
            and not any(re.search(pattern, headers, re.I | re.M) for pattern in self.all("not-header"))
            and ("while" not in self.words or pathlib.Path(f"{request.server.options.log}.{self.words['while']}").exists())
            and ("over" not in self.words or request.body_size() > int(self.words["over"]))
        ):
            return False
        with self.lock:
            if self.random.random() >= float(self.words.get("chance", 1)):
                return False
            self.seen += 1
            return self.first <= self.seen < self.first + self.times


NO_RULE = Rule("do=-")


def flipped(piece):
    return bytes([piece[0] ^ 1]) + piece[1:]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream = None
    carried = 0

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def record(self):
        if not self.recorded and self.server.log:
            line = f"{self.command} {self.path} {self.status} {self.received} {self.replied} {self.rule.action}\n"
            self.server.log.write(line.encode("latin-1"))
        self.recorded = True

    def throttle(self, size):
        self.carried += size
        if self.carried > self.server.options.cut_every:
            raise ConnectionError
        if self.server.options.rate:
            time.sleep(size / self.server.options.rate)

    def read_run(self, size):
        while size:
            piece = self.rfile.read(min(size, PIECE))
            if not piece:
                raise ConnectionError
            size -= len(piece)
            self.received += len(piece)
            self.throttle(len(piece))
            yield piece

    def read_body(self):
        if not self.chunked:
            yield from self.read_run(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield from self.read_run(size)
            self.rfile.readline()
        self.rfile.readline()

    def spool(self):
        file = tempfile.SpooledTemporaryFile(4 << 20)
        file.writelines(self.body)
        file.seek(0)
        self.body = iter(lambda: file.read(PIECE), b"")

    def body_size(self):
        if self.chunked:
            self.spool()
            return self.received
        return int(self.headers.get("Content-Length", 0))

    def connect(self):
        # A kept connection that has become readable was closed by the server.
        if not self.upstream or not self.upstream.sock or select.select([self.upstream.sock], [], [], 0)[0]:
            self.upstream = http.client.HTTPConnection(self.server.options.upstream)
        return self.upstream

    def forward(self, limit=float("inf")):
        upstream = self.connect()
        upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        dropped = HOP_HEADERS | {name.lower() for name in self.rule.all("strip")}
        for name, value in self.headers.items():
            if name.lower() not in dropped:
                upstream.putheader(name, value)
        if self.chunked:
            upstream.putheader("Transfer-Encoding", "chunked")
        upstream.endheaders()
        for index, piece in enumerate(self.body):
            if self.rule.action == "garble" and index == 0:
                piece = flipped(piece)
            limit -= len(piece)
            if limit < 0:
                raise ConnectionError
            if not self.send_upstream(b"%x\r\n%b\r\n" % (len(piece), piece) if self.chunked else piece):
                self.close_connection = True
                break
        else:
            if self.chunked:
                self.send_upstream(b"0\r\n\r\n")
        return upstream.getresponse()

    def send_upstream(self, data):
        """False when the server has stopped reading, as it may after an early refusal."""
        try:
            self.upstream.send(data)
        except OSError:
            return False
        return True

    def send_head(self, status, headers):
        added = [tuple(header.split(": ", 1)) for header in self.rule.all("set")]
        dropped = {name.lower() for name in self.rule.all("unset") + [name for name, _ in added]}
        self.status = status
        self.send_response_only(status)
        for name, value in [header for header in headers if header[0].lower() not in dropped] + added:
            self.send_header(name, value)

    def answer(self, status, headers=()):
        page = f"<html><head><title>{status} from a proxy</title></head><body>Sorry.</body></html>"
        body = b"" if status == 204 else self.rule.words.get("body", page).encode()
        kind = "application/json" if body.startswith(b"{") else "text/html"
        self.send_head(status, [("Content-Type", kind), ("Content-Length", str(len(body))), *headers])
        self.record()
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def relay(self, reply, limit=float("inf")):
        headers = [(name, value) for name, value in reply.getheaders() if name.lower() not in HOP_HEADERS]
        chunked = reply.length is None
        status = int(self.rule.words.get("code", reply.status))
        self.send_head(status, headers + [("Transfer-Encoding", "chunked")] * chunked)
        if reply.length == 0:
            self.record()
        self.end_headers()
        while piece := reply.read(PIECE):
            if self.rule.action == "corrupt" and not self.replied:
                piece = flipped(piece)
            cut = self.replied + len(piece) > limit
            piece = piece[: limit - self.replied] if cut else piece
            self.replied += len(piece)
            self.throttle(len(piece))
            if cut or reply.length == 0:
                self.record()
            if piece:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
            if cut:
                raise ConnectionError
        self.record()
        if reply.length:
            raise ConnectionError  # The server hung up before the end of its body.
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def keep_silent(self, release=None):
        while not (release and release.exists()):
            if select.select([self.connection], [], [], 0.05)[0]:
                raise ConnectionError

    def note_referrer(self, repository):
        content = b"".join(self.body)
        self.body = iter([content])
        manifest = json.loads(content)
        reply = self.forward()
        if reply.status == 201 and "subject" in manifest:
            subject = reply.headers["OCI-Subject"] = manifest["subject"]["digest"]
            entry = {key: manifest[key] for key in ("mediaType", "artifactType", "annotations") if key in manifest}
            entry |= {"digest": "sha256:" + hashlib.sha256(content).hexdigest(), "size": len(content)}
            self.server.referrers.setdefault((repository, subject), {})[entry["digest"]] = entry
        self.relay(reply)

    def list_referrers(self, repository, subject, page):
        entries = list(self.server.referrers.get((repository, subject), {}).values())
        index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": entries[page : page + 1]}
        body = json.dumps(index).encode()
        link = [("Link", f'<{self.path.split("?")[0]}?page={page + 1}>; rel="next"')] * (page + 1 < len(entries))
        self.send_head(200, [("Content-Type", INDEX), ("Content-Length", str(len(body))), *link])
        self.record()
        self.end_headers()
        self.wfile.write(body)

    def act(self, action, argument):
        if self.server.options.referrers and action == "-":
            if asked := re.match(r"/v2/(.+)/referrers/([^?]+)(?:\?page=(\d+))?", self.path):
                return self.list_referrers(asked[1], asked[2], int(asked[3] or 0))
            if self.command == "PUT" and (asked := re.match(r"/v2/(.+)/manifests/", self.path)):
                return self.note_referrer(asked[1])
        if action in ("status", "redirect", "late", "hold", "delay"):
            self.spool()
        if action == "drop":
            raise ConnectionError
        if action in ("status", "hasty-status"):
            self.close_connection |= action == "hasty-status"
            return self.answer(int(argument))
        if action == "redirect":
            return self.answer(307, [("Location", argument + self.path)])
        if action == "late":
            self.answer(int(argument))
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_WR)
            time.sleep(0.5)
            return self.forward().read()
        if action == "delay":
            time.sleep(float(argument))
        elif action == "hold":
            pathlib.Path(f"{self.server.options.log}.held").touch()
            self.keep_silent(pathlib.Path(f"{self.server.options.log}.release"))
        elif action == "forget":
            upstream = self.connect()
            upstream.request("DELETE", self.path, headers={"Host": self.headers["Host"]})
            upstream.getresponse().read()
        reply = self.forward(*[int(argument)] if action == "cut-request" else [])
        if action == "mute":
            self.keep_silent()
        if action == "lose-reply":
            raise ConnectionError
        if action == "replace":
            reply.read()
            return self.answer(int(argument))
        return self.relay(reply, *[int(argument)] if action == "cut-reply" else [])

    def serve(self):
        self.status = self.received = self.replied = 0
        self.recorded = False
        self.rule = NO_RULE
        self.chunked = "chunked" in self.headers.get("Transfer-Encoding", "")
        self.body = self.read_body()
        try:
            self.rule = next((rule for rule in self.server.options.rule if rule.fires(self)), NO_RULE)
            time.sleep(self.server.options.latency / 1000)
            self.act(self.rule.action, self.rule.argument)
        except (OSError, ValueError, http.client.HTTPException):
            self.close_connection = True
            if self.upstream:
                self.upstream.close()
        self.record()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        """Clients are meant to hang up."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("port", type=int)
    parser.add_argument("upstream")
    parser.add_argument("--log")
    parser.add_argument("--latency", type=float, default=0, help="milliseconds added to each request")
    parser.add_argument("--rate", type=float, default=0, help="bytes a second for each connection")
    parser.add_argument("--cut-every", type=float, default="inf", help="body bytes that a connection carries")
    parser.add_argument("--rule", type=Rule, action="append", default=[])
    parser.add_argument("--referrers", action="store_true")
    parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"), help="speak TLS to the client")
    options = parser.parse_args()
    server = Server(("127.0.0.1", options.port), Handler)
    server.options = options
    server.referrers = {}
    server.log = open(options.log, "ab", buffering=0) if options.log else None
    if options.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*options.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    main()
