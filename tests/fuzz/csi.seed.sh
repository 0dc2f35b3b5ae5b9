#!/bin/bash
python3 - "$1" <<'PY'
import pathlib, struct, sys
field = lambda number, value: bytes([number << 3 | 2, len(value)]) + value
entry = lambda number, key, value: field(number, field(1, key) + field(2, value))
frame = lambda kind, flags, stream, body: struct.pack(">I", len(body))[1:] + struct.pack(">BBI", kind, flags, stream) + body
publish = field(1, b"id") + field(4, b"/k/pod") + entry(7, b".dockerconfigjson", b"{}")
publish += entry(8, b"reference", b"a.test/b:c") + entry(8, b"prefetch", b"all") + entry(8, b"writable", b"true")
path = b"/csi.v1.Node/NodePublishVolume"
headers = b"\x83\x86\x01\x01a\x04" + bytes([len(path)]) + path
call = frame(1, 4, 1, headers) + frame(0, 1, 1, struct.pack(">BI", 0, len(publish)) + publish)
body = b'{"type": "resolved", "error": "e", "kind": 2}'
seeds = [publish, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"") + call, struct.pack("=II", len(body), 0) + body]
for number, seed in enumerate(seeds):
    pathlib.Path(sys.argv[1], str(number)).write_bytes(seed)
PY
