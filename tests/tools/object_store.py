"""object_store.py PORT OBJECTS.json [QUIRK...]: what MinIO will not do. The bucket is `data`; signatures go unchecked.

OBJECTS.json maps keys to their text. Listings have two keys a page.

  region=NAME    refuse other regions: with 301, or as `refusal=400`, `refusal=opt-in` or `refusal=307` says
  oss=REGION     Alibaba's ways: virtual hosts only, a 403 that names the right endpoint, upper-case ETags, CRC-64,
                 an encoded continuation token
  bad-crc        offer a CRC-64 that the data does not have
  transcode      unpack objects that are stored as gzip, as Google does, unless gzip is asked for
  skew           run an hour ahead
  broken-page    cut the first listing short, with status 200
  no-listing     refuse to list
  endless        give the same continuation token for ever
  archived=KEY   refuse to send that object
  temporary=N    want a key from the credential services below, and take each for N requests
  no-session     refuse the token of instance metadata
  lifetime=S     say that such keys expire after S seconds
  rename=OLD:NEW rename that object once the first page has been listed
  fill=KEY       write to that object once the first page has been listed
  stamp=TIME     make each ETag of this time and the size, as gateways to a filesystem do
  slow=S         take that long over each listing

It also stands in for STS with a web identity, single sign-on, container agents and instance metadata.
"""

import calendar
import email.utils
import gzip
import hashlib
import json
import lzma
import re
import sys
import time
import urllib.parse
from xml.sax.saxutils import escape

import web_standin

PAGE = 2
QUIRKS = web_standin.settings(sys.argv[3:])
USES_LEFT = {}
with open(sys.argv[2], encoding="utf-8") as objects:
    OBJECTS = {key: text.encode() for key, text in json.load(objects).items()}
if "transcode" in QUIRKS:
    OBJECTS = {key: gzip.compress(data, mtime=0) for key, data in OBJECTS.items()}


def etag(data):
    if "stamp" in QUIRKS:
        return f'"{QUIRKS["stamp"]}-{len(data)}"'
    digits = hashlib.md5(data).hexdigest()
    return f'"{digits.upper() if "oss" in QUIRKS else digits}"'


def crc64(data):
    """OSS and xz use the same CRC, and an xz stream has it just before its index."""
    packed = lzma.compress(data, check=lzma.CHECK_CRC64, preset=0)
    index = len(packed) - 12 - 4 * (int.from_bytes(packed[-8:-4], "little") + 1)
    return int.from_bytes(packed[index - 8 : index], "little") if data else 0


def elements(**fields):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in fields.items())


def new_key():
    with web_standin.LOCK:
        name = f"TEMPORARY{len(USES_LEFT) + 1}"
        USES_LEFT[name] = int(QUIRKS.get("temporary", 0))
    expiry = time.gmtime(time.time() + int(QUIRKS.get("lifetime", 3600)))
    return {
        "AccessKeyId": name,
        "SecretAccessKey": "hush-secret",
        "SessionToken": f"hush-{name}",
        "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", expiry),
    }


class Handler(web_standin.Handler):
    def refuse(self, status, code, headers=None, **fields):
        self.reply(status, f"<Error>{elements(Code=code, Message='Refused.', **fields)}</Error>", headers)

    def hand_out(self, allowed, form):
        return self.reply(200, form(new_key())) if allowed else self.refuse(403, "AccessDenied")

    def answer(self):
        def for_agent(key):
            return {"Token": key.pop("SessionToken"), **key}

        def for_alibaba(key):
            return {"AccessKeySecret": key.pop("SecretAccessKey"), "SecurityToken": key.pop("SessionToken"), **key}

        def for_sso(key):
            key["Expiration"] = int(time.time() + 3600) * 1000
            return {"roleCredentials": {name[0].lower() + name[1:]: value for name, value in key.items()}}

        in_session = self.headers.get("X-aws-ec2-metadata-token") == "session"
        if self.query.get("Action") == "AssumeRoleWithWebIdentity":
            allowed = self.query["WebIdentityToken"] == "hush+identity" and self.query["RoleArn"].endswith("/reader")
            return self.hand_out(allowed, lambda key: f"<Reply><Credentials>{elements(**key)}</Credentials></Reply>")
        if self.route == "/agent":
            return self.hand_out(self.headers.get("Authorization") == "hush-agent", for_agent)
        if self.route == "/ram":
            return self.hand_out(True, for_alibaba)
        if self.route == "/federation/credentials":
            allowed = self.headers.get("x-amz-sso_bearer_token") == "hush-sso" and self.query["role_name"] == "Reader"
            return self.hand_out(allowed, for_sso)
        if self.route == "/latest/api/token":
            return self.reply(200, "session") if self.command == "PUT" and "no-session" not in QUIRKS else self.reply(405)
        if self.route == "/latest/meta-data/iam/security-credentials/":
            return self.reply(200, "reader\n") if in_session else self.reply(401)
        if self.route == "/latest/meta-data/iam/security-credentials/reader":
            return self.hand_out(in_session, for_agent)
        return self.answer_for_bucket()

    def key_is_good(self, name):
        with web_standin.LOCK:
            USES_LEFT[name] = USES_LEFT.get(name, 0) - 1
            return USES_LEFT[name] >= 0 and self.headers.get("x-amz-security-token") == f"hush-{name}"

    def answer_for_bucket(self):
        scope = re.search(r"Credential=(\w+)/\d+/([^/]+)/s3/", self.headers.get("Authorization", ""))
        name, region = scope.groups() if scope else (None, None)
        is_virtual = self.headers["Host"].startswith("data.")
        if "oss" in QUIRKS:
            home = f"oss-{QUIRKS['oss']}.localhost:{sys.argv[1]}"
            if not is_virtual:
                return self.refuse(403, "SecondLevelDomainForbidden")
            if self.headers["Host"] != f"data.{home}":
                return self.refuse(403, "AccessDenied", Endpoint=home)
            if not name:
                return self.refuse(403, "AccessDenied")
        if QUIRKS.get("region", region) != region:
            if self.command == "HEAD" and self.route == "/data":
                return self.reply(301, "", {"x-amz-bucket-region": QUIRKS["region"]})
            if QUIRKS.get("refusal") == "opt-in":
                return self.refuse(400, "IllegalLocationConstraintException")
            if QUIRKS.get("refusal") == "307" and not name:
                return self.refuse(403, "AccessDenied")
            if QUIRKS.get("refusal") == "307":
                return self.refuse(307, "TemporaryRedirect", {"Location": f"http://localhost:{sys.argv[1]}{self.path}"})
            if QUIRKS.get("refusal") == "400":
                return self.refuse(400, "AuthorizationHeaderMalformed", Region=QUIRKS["region"])
            return self.refuse(301, "PermanentRedirect", {"x-amz-bucket-region": QUIRKS["region"]})
        if "skew" in QUIRKS:
            now = time.time() + 3600
            if abs(calendar.timegm(time.strptime(self.headers["x-amz-date"], "%Y%m%dT%H%M%SZ")) - now) > 900:
                return self.refuse(403, "RequestTimeTooSkewed", {"Date": email.utils.formatdate(now, usegmt=True)})
        if "temporary" in QUIRKS and not self.key_is_good(name):
            return self.refuse(400, "ExpiredToken", Token=self.headers.get("x-amz-security-token"))
        if "list-type" in self.query and "no-listing" in QUIRKS:
            return self.refuse(403, "AccessDenied")
        if "list-type" in self.query:
            return self.list_keys()
        return self.send_object(urllib.parse.unquote(self.route[len("/" if is_virtual else "/data/") :]))

    def list_keys(self):
        time.sleep(float(QUIRKS.get("slow", 0)))
        after = bytes.fromhex(self.query.get("continuation-token", "+/=")[3:]).decode()
        keys = [key for key in sorted(OBJECTS) if key.startswith(self.query["prefix"]) and key > after]
        page = keys[: min(PAGE, int(self.query["max-keys"]))]
        text = elements(KeyCount=len(page), IsTruncated=str(len(page) < len(keys)).lower())
        if len(page) < len(keys):
            token = "+/=" + ("" if "endless" in QUIRKS else page[-1].encode().hex())
            text += elements(NextContinuationToken=urllib.parse.quote(token, "") if "oss" in QUIRKS else token)
        for key in page:
            listed = elements(Key=urllib.parse.quote_plus(key, "/"), ETag=etag(OBJECTS[key]), Size=len(OBJECTS[key]))
            if "stamp" in QUIRKS:
                listed += elements(LastModified=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(int(QUIRKS["stamp"]))))
            text += f"<Contents>{listed}</Contents>"
        text = f"<ListBucketResult>{text}<EncodingType>url</EncodingType></ListBucketResult>"
        if "rename" in QUIRKS:
            old, new = QUIRKS.pop("rename").split(":")
            OBJECTS[new] = OBJECTS.pop(old)
        if "fill" in QUIRKS:
            OBJECTS[QUIRKS.pop("fill")] = b"late"
        self.reply(200, text[:-60] if QUIRKS.pop("broken-page", None) is not None else text)

    def send_object(self, key):
        if key not in OBJECTS:
            return self.refuse(404, "NoSuchKey")
        data = OBJECTS[key]
        headers = {"ETag": etag(data)}
        if QUIRKS.get("archived") == key:
            return self.refuse(403, "InvalidObjectState")
        if self.headers.get("If-Match", etag(data)) != etag(data):
            return self.refuse(412, "PreconditionFailed")
        if "transcode" in QUIRKS and "gzip" not in self.headers.get("Accept-Encoding", ""):
            return self.reply(200, gzip.decompress(data), {"ETag": "W/" + etag(data)})
        if "transcode" in QUIRKS:
            headers["Content-Encoding"] = "gzip"
        if "oss" in QUIRKS:
            headers["x-oss-hash-crc64ecma"] = crc64(data) ^ ("bad-crc" in QUIRKS)
            asked = self.asked_range(len(data))
            if asked and asked[1] >= len(data):
                return self.reply(200, data, headers)
        return self.reply_with_range(data, headers)


web_standin.serve(sys.argv[1], Handler)
