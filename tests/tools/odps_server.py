"""A stand-in for MaxCompute's API (under /api) and tunnel, with the project `shop` and the tables of odps_tables.py.

usage: odps_server.py PORT [SETTING[=VALUE]...]      GET /set?SETTING=VALUE&... replaces the settings

  token=T       demand this security token              only=v2|v4   refuse the other signature
  tunnel=TEXT   the answer to discovery                 redirect     redirect calls to the API
  modified=N    when the last partition was written     fresh        it was written just now
  grown=N       add rows to `sales`                     clicks=N     the rows of `clicks`
  status=S      what a new download becomes             quota=N      refuse the first N new downloads
  identity      do not compress                         metrics      put timings into the trailer
  together=N    hold reads until N are waiting          racing       the table is written as a download begins
  rotating      the agent has a new token each time     forbidden    the key may not read tables
  days=N       list N partitions of `sales`             circular     each page of partitions leads to the first
  fault=F       spoil each read: cut, close, no-trailer, flip, flip-always, short, long, count, crc or expired
"""

import base64
import email.utils
import functools
import hmac
import json
import re
import sys
import threading
import time
import urllib.parse
import zlib
from xml.sax.saxutils import escape, quoteattr

import odps_tables
import odps_wire
import web_standin

KEY_ID, SECRET, REGION = "tester", "hush-secret", "cn-test"
LONG_AGO = 1_700_000_000
PAGE_SIZE, LARGE_PAGE_SIZE = 2, 100_000
FAULT_ROW = 7


class Refusal(Exception):
    """A status, a code and a message."""


class State:
    def __init__(self, settings):
        self.settings = settings
        self.tables = odps_tables.tables(int(settings.get("clicks", 0)), int(settings.get("grown", 0)))
        self.quota = iter(range(int(settings.get("quota", 0))))
        self.barrier = threading.Barrier(int(settings.get("together", 1)))
        self.downloads = {}

    def modified(self, table, partition):
        if partition != list(table.counts)[-1]:
            return LONG_AGO
        if "racing" in self.settings and self.downloads:
            return LONG_AGO + 1
        return int(time.time() if "fresh" in self.settings else self.settings.get("modified", LONG_AGO))

    def rows(self, name, partition, columns, first, count):
        table = self.tables[name]
        places = [list(table.columns).index(column) for column in columns]
        kinds = [table.columns[column] for column in columns]

        def encode(number):
            values = table.row(partition, number)
            return odps_wire.Row(kinds, [values[place] for place in places])

        if name != "clicks":
            return [encode(number) for number in range(first, first + count)]
        once = functools.cache(encode)
        return [once(number % odps_tables.CLICK_PERIOD) for number in range(first, first + count)]

    @functools.cache
    def sound_reply(self, compressed, *wanted):
        rows = self.rows(*wanted)
        metrics = b'{"PanguIOCost":1,"ServerIOCost":1,"ServerTotalCost":3}' if "metrics" in self.settings else b""
        body = b"".join(row.sent for row in rows) + odps_wire.trailer(rows, metrics)
        return zlib.compress(body, 1) if compressed else body


def schema_of(table):
    def describe(name, kind):
        return {"name": name, "type": odps_wire.spelling(kind), "comment": "", "isNullable": True}

    return {
        "columns": [describe(*column) for column in table.columns.items()],
        "partitionKeys": [describe(key, "string") for key in table.keys],
    }


class Handler(web_standin.Handler):
    state = None
    encoding = threading.Lock()

    def answer(self):
        if self.route == "/set":
            Handler.state = State(self.query)
            return self.reply(200)
        if self.route == "/credentials":
            token = f"hush-{time.time_ns()}" if "rotating" in self.state.settings else "hush-token"
            key_id = f"{KEY_ID}.{time.time_ns()}" if "rotating" in self.state.settings else KEY_ID
            return self.reply(200, {"AccessKeyId": key_id, "AccessKeySecret": SECRET, "SecurityToken": token})
        is_api = self.route.startswith("/api/")
        try:
            self.check_signature(self.route.removeprefix("/api"))
            return self.answer_api() if is_api else self.answer_tunnel()
        except Refusal as refusal:
            status, code, message = refusal.args
        fields = {"Code": code, "Message": message, "RequestId": "R1", "HostId": "here"}
        elements = "".join(f"<{name}>{escape(text)}</{name}>" for name, text in fields.items())
        return self.reply(status, f"<Error>{elements}</Error>" if is_api else fields)

    def check_signature(self, path):
        settings, headers = self.state.settings, {name.lower(): value for name, value in self.headers.items()}
        query = "&".join(f"{name}={value}" if value else name for name, value in sorted(self.query.items()))
        lines = [self.command, *(headers.get(name, "") for name in ("content-md5", "content-type", "date"))]
        lines += [f"{name}:{value}" for name, value in sorted(headers.items()) if name.startswith("x-odps-")]
        text = "\n".join([*lines, f"{path}?{query}" if query else path])
        login, _, signature = headers.get("authorization", "").removeprefix("ODPS ").partition(":")
        key_id, *scope = login.split("/")
        key = (f"aliyun_v4{SECRET}" if scope else SECRET).encode()
        for step in scope:
            key = hmac.digest(key, step.encode(), "sha256")
        if settings.get("only") == ("v2" if scope else "v4"):
            raise Refusal(400, "InvalidParameter", "ODPS-0410051:Invalid credentials")
        is_sound = signature.encode() == base64.b64encode(hmac.digest(key, text.encode(), "sha1"))
        if key_id.partition(".")[0] != KEY_ID or not is_sound or scope[1:] not in ([], [REGION, "odps", "aliyun_v4_request"]):
            raise Refusal(401, "SignatureNotMatch", "ODPS-0410042:Invalid signature value")
        if headers.get("authorization-sts-token") != settings.get("token"):
            raise Refusal(401, "Unauthorized", f"The token {headers.get('authorization-sts-token')} is not valid")

    def find_table(self, pattern):
        match = re.fullmatch(pattern, self.route)
        schema = match and match.groupdict().get("schema", self.query.get("curr_schema"))
        name = match and (f"{schema}.{match['table']}" if schema else match["table"])
        if "forbidden" in self.state.settings:
            raise Refusal(403, "NoPermission", "You have no privilege to describe the table")
        if name not in self.state.tables:
            raise Refusal(404, "NoSuchObject", "Table not found")
        return name, self.state.tables[name]

    def answer_api(self):
        if "redirect" in self.state.settings:
            return self.reply(307, b"", {"Location": "/elsewhere"})
        if self.route == "/api/projects/shop/tunnel" and "service" in self.query:
            return self.reply(200, self.state.settings.get("tunnel", self.headers["Host"]))
        name, table = self.find_table(r"/api/projects/shop/tables/(?P<table>\w+)")
        if "partitions" in self.query:
            return self.list_partitions(table)
        schema = schema_of(table) | {"createTime": LONG_AGO, "lastDDLTime": LONG_AGO, "size": 1000}
        schema["lastModifiedTime"] = self.state.modified(table, list(table.counts)[-1])
        schema["isVirtualView"] = table.kind == "VIRTUAL_VIEW"
        return self.reply(
            200,
            f"<Table><Name>{name.split('.')[-1]}</Name><TableId>id-{name}</TableId><Type>{table.kind}</Type>"
            f'<Schema format="Json">{escape(json.dumps(schema))}</Schema></Table>',
            {"Date": email.utils.formatdate(usegmt=True)},
        )

    def list_days(self, count):
        start = int(self.query.get("marker", 0))
        end = min(start + LARGE_PAGE_SIZE, count)
        day = '<Partition><Column Name="dt" Value="{}"/><Column Name="region" Value="cn"/></Partition>'
        days = "".join(map(day.format, range(start, end)))
        return self.reply(200, f"<Partitions><Marker>{end if end < count else ''}</Marker>{days}</Partitions>")

    def list_partitions(self, table):
        if "days" in self.state.settings:
            return self.list_days(int(self.state.settings["days"]))
        if "circular" in self.state.settings:
            return self.reply(200, "<Partitions><Marker>0</Marker></Partitions>")
        leading = tuple(re.findall(r"='([^']*)'", self.query.get("partition", "")))
        found = [values for values in reversed(table.counts) if values[: len(leading)] == leading]
        start = int(self.query.get("marker", 0))
        body = f"<Partitions><Marker>{start + PAGE_SIZE if start + PAGE_SIZE < len(found) else ''}</Marker>"
        for values in found[start : start + PAGE_SIZE]:
            columns = (f'<Column Name="{key}" Value={quoteattr(value)}/>' for key, value in zip(table.keys, values))
            body += f"<Partition>{''.join(columns)}<CreationTime>{LONG_AGO}</CreationTime>"
            body += f"<LastDDLTime>{LONG_AGO}</LastDDLTime><PartitionSize>1000</PartitionSize>"
            body += f"<LastModifiedTime>{self.state.modified(table, values)}</LastModifiedTime></Partition>"
        return self.reply(200, body + "</Partitions>")

    def answer_tunnel(self):
        state = self.state
        name, table = self.find_table(r"/projects/shop(/schemas/(?P<schema>\w+))?/tables/(?P<table>\w+)")
        specs = {",".join(map("=".join, zip(table.keys, values))): values for values in table.counts}
        partition = specs.get(self.query.get("partition", ""))
        if partition is None:
            raise Refusal(404, "NoSuchPartition", "The specified partition does not exist")
        if self.command == "POST" and "downloads" in self.query:
            if self.headers["Content-Length"] != "0":
                raise Refusal(411, "MissingContentLength", "The request has no length")
            if next(state.quota, None) is not None:
                raise Refusal(403, "FlowExceeded", "Your flow quota is exceeded")
            download = urllib.parse.quote(f"{name} {partition}").replace("%", "")
            state.downloads[download] = (name, partition)
            if "status" in state.settings:
                return self.reply(201, {"DownloadID": download, "Status": "initiating"})
        elif state.downloads.get(download := self.query.get("downloadid")) != (name, partition):
            raise Refusal(404, "NoSuchDownload", "The specified download id does not exist")
        if "data" in self.query:
            return self.send_rows(name, table, partition)
        described = {"RecordCount": table.counts[partition], "Schema": schema_of(table)}
        return self.reply(200, {"DownloadID": download, "Status": state.settings.get("status", "normal"), **described})

    def send_rows(self, name, table, partition):
        settings = self.state.settings
        first, count = map(int, re.fullmatch(r"\((\d+),(\d+)\)", self.query["rowrange"]).groups())
        columns = tuple(self.query["columns"].split(",") if "columns" in self.query else table.columns)
        if not count or first + count > table.counts[partition]:
            raise Refusal(400, "InvalidRowRange", "The specified row range is not valid")
        self.state.barrier.wait(20)
        if "fault" in settings:
            return self.send_spoiled(settings["fault"], (name, partition, columns), first, count)
        compressed = self.headers.get("Accept-Encoding") == "deflate" and "identity" not in settings
        first %= odps_tables.CLICK_PERIOD if name == "clicks" else sys.maxsize
        with self.encoding:
            body = self.state.sound_reply(compressed, name, partition, columns, first, count)
        return self.reply(200, body, {"Content-Encoding": "deflate"} if compressed else {})

    def send_spoiled(self, fault, wanted, first, count):
        if fault == "expired":
            raise Refusal(409, "StatusConflict", "The download session is expired")
        rows = self.state.rows(*wanted, first, count + {"short": -1, "long": 1}.get(fault, 0))
        body = bytearray(b"".join(row.sent for row in rows))
        trailer = odps_wire.trailer(rows[::-1] if fault == "crc" else rows, count=count + 1 if fault == "count" else None)
        sound_rows = FAULT_ROW - first if fault == "flip-always" else FAULT_ROW
        # The first byte of that row's second column.
        inside = sound_rows < count and sum(len(row.sent) for row in rows[:sound_rows]) + 4
        if inside and fault.startswith("flip"):
            body[inside] ^= 0x80
        body += b"" if fault == "no-trailer" and count > 1 else trailer
        if inside and fault == "cut":
            packer = zlib.compressobj()
            sent = packer.compress(body[:inside]) + packer.flush(zlib.Z_SYNC_FLUSH)
            self.head(200, {"Content-Encoding": "deflate", "Content-Length": len(sent) + 1})
            self.close_connection = True
            return self.wfile.write(sent)
        return self.reply(200, bytes(body[:inside] if inside and fault == "close" else body))


if __name__ == "__main__":
    Handler.state = State(web_standin.settings(sys.argv[2:]))
    web_standin.serve(sys.argv[1], Handler)
