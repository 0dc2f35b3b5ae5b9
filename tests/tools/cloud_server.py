#!/usr/bin/env python3
"""cloud_server.py PORT DIR: a stand-in for the clouds' token services, and for Google Cloud Storage.

A bucket is a directory in DIR, and is public if it has "public" in its name. A page has three objects. Every token
holds "hush". DIR/key.pub verifies a service account's assertion. While DIR/replace exists, a listed object has a
newer generation by the time that it is read; while DIR/corrupt does, its bytes are wrong; DIR/expire refuses one
request, and DIR/updating one for Azure's metadata. Each request is logged as a line of JSON.
"""

import base64
import http.server
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import time
import urllib.parse

ROOT = pathlib.Path(sys.argv[2])
TOKEN = "hush-token"
PAGE = 3


def crc_table():
    table = list(range(256))
    for _ in range(8):
        table = [value >> 1 ^ 0x82F63B78 * (value & 1) for value in table]
    return table


TABLE = crc_table()


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return base64.b64encode((crc ^ 0xFFFFFFFF).to_bytes(4, "big")).decode()


def encode(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def is_signed(assertion):
    signed, _, signature = assertion.rpartition(".")
    header, claims = (json.loads(decode(part)) for part in signed.split("."))
    with tempfile.NamedTemporaryFile() as file:
        file.write(decode(signature))
        file.flush()
        command = ["openssl", "dgst", "-sha256", "-verify", ROOT / "key.pub", "-signature", file.name]
        valid = subprocess.run(command, input=signed.encode(), capture_output=True).returncode == 0
    return (
        valid
        and not re.search("[=+/]", assertion)
        and header["alg"] == "RS256"
        and claims["aud"] == "https://oauth2.googleapis.com/token"
        and claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        and claims["scope"].startswith("https://www.googleapis.com/auth/")
    )


def entra_token(resource):
    """Azurite checks the claims of a token, and not its signature."""
    now = int(time.time())
    claims = {"aud": resource, "iss": "https://sts.windows.net/tenant/", "iat": now, "nbf": now - 60, "exp": now + 3600}
    return {"access_token": f"{encode({'alg': 'RS256'})}.{encode(claims)}.hush", "expires_in": "3599"}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        print(json.dumps({"path": self.path, "status": status, "login": "Authorization" in self.headers}), flush=True)
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def grant(self, allowed, answer):
        self.reply(*((200, answer) if allowed else (400, {"error": "invalid_grant", "error_description": "Not so."})))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        form, token = dict(urllib.parse.parse_qsl(body)), {"access_token": TOKEN, "expires_in": 3599}
        grant = form.get("grant_type", "").rpartition(":")[2]
        if self.headers["X-Amz-Target"] == "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken":
            login = {"authorizationToken": base64.b64encode(f"AWS:{TOKEN}".encode()).decode()}
            scope = re.search("=AKID/[0-9]+/eu-west-1/ecr/.*x-amz-target", self.headers["Authorization"])
            self.grant(scope, {"authorizationData": [login]})
        elif self.path.endswith(":generateAccessToken"):
            expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
            allowed = self.headers["Authorization"] == "Bearer hush-federated" and json.loads(body)["scope"]
            self.grant(allowed, {"accessToken": TOKEN, "expireTime": expiry})
        elif self.path == "/oauth2/exchange":
            audience = json.loads(decode(form["access_token"].split(".")[1]))["aud"]
            allowed = grant == "access_token" and form["service"].endswith(".azurecr.io")
            self.grant(allowed and audience == "https://containerregistry.azure.net", {"refresh_token": TOKEN})
        elif self.path == "/tenant/oauth2/v2.0/token":
            asserted = form.get("client_assertion_type", "").endswith(":jwt-bearer") and form["client_assertion"]
            allowed = grant == "client_credentials" and "hush-pod" in (asserted, form.get("client_secret"))
            self.grant(allowed, entra_token(form["scope"].removesuffix("/.default")))
        elif grant == "token-exchange":
            allowed = form["subject_token"] == "hush-pod" and form["audience"] and form["subject_token_type"]
            self.grant(allowed, {**token, "access_token": "hush-federated"})
        elif grant == "jwt-bearer":
            self.grant(is_signed(form["assertion"]), token)
        else:
            self.grant(grant == "refresh_token" and form["refresh_token"] == "hush-user" and form["client_id"], token)

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        if url.path == "/computeMetadata/v1/instance/service-accounts/default/token":
            self.grant(self.headers["Metadata-Flavor"] == "Google", {"access_token": TOKEN, "expires_in": 3599})
        elif url.path == "/metadata/identity/oauth2/token" and (ROOT / "updating").exists():
            (ROOT / "updating").unlink()
            self.reply(410, b"")
        elif url.path == "/metadata/identity/oauth2/token":
            self.grant(self.headers["Metadata"] == "true", entra_token(query["resource"]))
        elif url.path == "/MSI/auth":
            self.grant(self.headers["secret"] == "hush-compute" and query["api-version"] == "2017-09-01", entra_token(query["resource"]))
        elif found := re.fullmatch("(?:/download)?/storage/v1/b/([^/]+)/o(?:/([^/]+))?", url.path):
            self.serve_bucket(ROOT / found[1], found[2], query)
        else:
            self.reply(404, b"")

    def serve_bucket(self, bucket, name, query):
        expires = (ROOT / "expire").exists()
        (ROOT / "expire").unlink(missing_ok=True)
        if expires or ("public" not in bucket.name and self.headers["Authorization"] != f"Bearer {TOKEN}"):
            self.reply(401, {"error": {"code": 401, "message": "Anonymous caller does not have access."}})
        elif "pays" in bucket.name and not self.headers["x-goog-user-project"]:
            self.reply(400, {"error": {"code": 400, "message": "Bucket is a requester pays bucket."}})
        elif not bucket.is_dir():
            self.reply(404, {"error": {"code": 404, "message": "The specified bucket does not exist."}})
        elif name:
            self.serve_object(bucket / urllib.parse.unquote(name), query)
        else:
            names = sorted(str(path.relative_to(bucket)) for path in bucket.rglob("*") if path.is_file())
            names = [key for key in names if key.startswith(query.get("prefix", "")) and key > query.get("pageToken", "")]
            page = names[: min(PAGE, int(query["maxResults"]))]
            items = {"items": [self.describe(bucket / key) | {"name": key} for key in page]} if page else {}
            more = {"nextPageToken": page[-1]} if len(page) < len(names) else {}
            self.reply(200, {"kind": "storage#objects", **items, **more})

    def describe(self, path):
        status = path.stat()
        return {"size": str(status.st_size), "generation": str(status.st_mtime_ns), "crc32c": crc32c(path.read_bytes())}

    def serve_object(self, path, query):
        facts = self.describe(path) if path.is_file() else {}
        replaced = "generation" in query and (query["generation"] != facts.get("generation") or (ROOT / "replace").exists())
        if not facts or replaced or query.get("alt") != "media":
            return self.reply(404, b"No such object")
        data = path.read_bytes()
        data = data[::-1] if (ROOT / "corrupt").exists() else data
        headers = {"x_goog_generation": facts["generation"], "x_goog_hash": f"crc32c={facts['crc32c']},md5=x"}
        if not self.headers["Range"]:
            return self.reply(200, data, **headers)
        first, last = (int(number or len(data) - 1) for number in self.headers["Range"][6:].split("-"))
        if first >= len(data):
            return self.reply(416, b"")
        part = data[first : last + 1]
        self.reply(206, part, Content_Range=f"bytes {first}-{first + len(part) - 1}/{len(data)}", **headers)


http.server.ThreadingHTTPServer.request_queue_size = 128
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
