"""A stand-in for S3 that costs almost no CPU: nginx, with a directory's files and a listing written beforehand."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .disk import files_under
from .process import Runner
from .servers import HOST, ObjectStore, free_port, serving


def listed(path: Path, root: Path) -> str:
    status = path.stat()
    etag = f'"{int(status.st_mtime):x}-{status.st_size:x}"'  # as nginx makes it
    return f"<Contents><Key>{path.relative_to(root)}</Key><ETag>{etag}</ETag><Size>{status.st_size}</Size></Contents>"


def listing(root: Path) -> str:
    contents = "".join(listed(path, root) for path in files_under(root))
    return f"<ListBucketResult><IsTruncated>false</IsTruncated>{contents}</ListBucketResult>"


def configuration(port: int, bucket: str) -> str:
    modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    return f"""
        daemon off; master_process off; pid nginx.pid;
        events {{ worker_connections 1000; }}
        http {{
            access_log off; sendfile on; keepalive_requests 1000000;
            {" ".join(f"{module}_temp_path nginx-temp;" for module in modules)}
            server {{
                listen {HOST}:{port}; root .;
                location = /ready {{ return 200; }}
                location ~ ^/{bucket}/?$ {{ try_files /listing.xml =404; }}
            }}
        }}"""


@contextmanager
def start_static_bucket(runner: Runner, root: Path, bucket: str) -> Iterator[ObjectStore]:
    port, home = free_port(), runner.home
    os.symlink(root, home / bucket)
    (home / "listing.xml").write_text(listing(root))
    (home / "nginx.conf").write_text(configuration(port, bucket))
    with serving(runner, ["nginx", "-e", "stderr", "-p", home, "-c", "nginx.conf"], port, "/ready") as pid:
        yield ObjectStore(port, "unchecked", "unchecked", pid, "/ready")
