"""hub_server.py PORT REPOSITORY [QUIRK...]: a stand-in for the Hugging Face hub, over a real git repository.

It serves the dataset acme/pets, also under its old name acme/old, with three entries a page. Files over 1,000 bytes
count as stored in LFS, and are redirected to a CDN: this same server, by the name `localhost`.

  token=T        the repository is private, and this token reads it
  gated          it can be listed, without LFS hashes, but not read
  limit          answer the first API request and the first download with 429
  expire         the CDN takes each signed address once
  pointer        send LFS pointers in place of large files
  flip=PATH      change a byte of that file
  mirror         name another host in the links to next pages
  then=COMMAND   run this once, after the revision has been looked up
"""

import functools
import hashlib
import itertools
import subprocess
import sys
import urllib.parse

import web_standin

PAGE = 3
LFS_OVER = 1000
QUIRKS = web_standin.settings(sys.argv[3:])
SEEN = set()
SIGNATURES = itertools.count(1)


def git(*arguments):
    return subprocess.run(["git", "-C", sys.argv[2], *arguments], capture_output=True, check=False).stdout


@functools.cache
def content(oid):
    return git("cat-file", "blob", oid)


def pointer(data):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n"


@functools.cache
def tree(commit):
    entries = {}
    for line in git("ls-tree", "-rtlz", commit).decode().split("\0")[:-1]:
        facts, path = line.split("\t", 1)
        _, kind, oid, size = facts.split()
        entries[path] = {"type": "file" if kind == "blob" else "directory", "oid": oid, "path": path}
        entries[path]["size"] = int(size) if kind == "blob" else 0
    return entries


def as_listed(entry):
    if entry["size"] <= LFS_OVER:
        return entry
    data = content(entry["oid"])
    oid = "*" * 64 if "gated" in QUIRKS else hashlib.sha256(data).hexdigest()
    lfs = {"oid": oid, "size": len(data), "pointerSize": len(pointer(data))}
    return {**entry, "oid": hashlib.sha1(pointer(data).encode()).hexdigest(), "lfs": lfs, "xetHash": "e" * 64}


def is_first(what):
    with web_standin.LOCK:
        first = what not in SEEN
        SEEN.add(what)
    return first


class Handler(web_standin.Handler):
    def refuse(self, status, code, message):
        self.reply(status, {"error": message}, {"X-Error-Code": code, "X-Error-Message": message, "X-Request-Id": "R1"})

    def answer(self):
        parts = [urllib.parse.unquote(part) for part in self.route.split("/")[1:]]
        if parts[0] == "cdn":
            if "expire" in QUIRKS and not (is_first(self.path) and self.query["Signature"] != "hush1"):
                return self.reply(403, "Request has expired")
            if self.query.get("range", self.headers.get("Range")) != self.headers.get("Range"):
                return self.reply(403, "The signature is for another range")
            return self.send_file(tree(parts[1])["/".join(parts[2:])])
        policy = "api" if parts[0] == "api" else "resolvers"
        parts = parts[policy == "api" :]
        if "limit" in QUIRKS and is_first(policy):
            return self.reply(429, "", {"RateLimit": f'"{policy}";r=0;t=1'})
        given = self.headers.get("Authorization")
        if "token" in QUIRKS and given != f"Bearer {QUIRKS['token']}":
            reason = "Invalid credentials in Authorization header" if given else "Invalid username or password."
            return self.reply(401, "", {"X-Error-Message": reason})
        if parts[:3] == ["datasets", "acme", "old"]:
            return self.reply(307, "", {"Location": self.path.replace("/old/", "/pets/", 1)})
        if parts[:3] != ["datasets", "acme", "pets"]:
            return self.refuse(404, "RepoNotFound", "Repository not found")
        commit = git("rev-parse", "-q", "--verify", parts[4] + "^{commit}").decode().strip()
        if not commit:
            return self.refuse(404, "RevisionNotFound", f"Invalid rev id: {parts[4]}")
        return getattr(self, f"answer_{parts[3]}")(commit, "/".join(parts[5:]))

    def answer_revision(self, commit, _):
        subprocess.run(QUIRKS.pop("then", "true"), shell=True, check=True)
        self.reply(200, {"id": "acme/pets", "sha": commit})

    def answer_tree(self, commit, folder):
        if folder and tree(commit).get(folder, {}).get("type") != "directory":
            return self.refuse(404, "EntryNotFound", f"{folder} does not exist")
        prefix = folder and folder + "/"
        paths = [path for path in tree(commit) if path.startswith(prefix)]
        paths = [path for path in paths if self.query["recursive"] == "true" or "/" not in path[len(prefix) :]]
        start, headers = int(self.query.get("cursor", 0)), {}
        if start + PAGE < len(paths):
            host = f"{'localhost' if 'mirror' in QUIRKS else '127.0.0.1'}:{sys.argv[1]}"
            query = urllib.parse.urlencode({**self.query, "cursor": start + PAGE})
            headers["Link"] = f'<http://{host}{self.route}?{query}>; rel="next"'
        return self.reply(200, [as_listed(tree(commit)[path]) for path in paths[start : start + PAGE]], headers)

    def answer_resolve(self, commit, path):
        entry = tree(commit)[path]
        if "gated" in QUIRKS:
            return self.refuse(403, "GatedRepo", "Access to dataset acme/pets is restricted")
        if entry["size"] <= LFS_OVER:
            return self.send_file(entry)
        if "pointer" in QUIRKS:
            return self.reply(200, pointer(content(entry["oid"])))
        where = f"/cdn/{commit}/{urllib.parse.quote(path)}?Signature=hush{next(SIGNATURES)}"
        if self.headers.get("Range"):
            where += "&" + urllib.parse.urlencode({"range": self.headers["Range"]})
        return self.reply(302, "", {"Location": f"http://localhost:{sys.argv[1]}{where}"})

    def send_file(self, entry):
        data = content(entry["oid"])
        if QUIRKS.get("flip") == entry["path"]:
            data = data[:-1] + bytes([data[-1] ^ 1])
        self.reply_with_range(data, {"ETag": f'"{"c" * 64}"'})


web_standin.serve(sys.argv[1], Handler)
