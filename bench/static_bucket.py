"""A stand-in for S3, GCS and Azure that costs almost no CPU: nginx, with a directory's files and listings written beforehand."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .disk import files_under
from .process import Runner
from .servers import HOST, ObjectStore, free_port, serving


def listed(path: Path, root: Path) -> tuple[str, str, int]:
    status = path.stat()
    return str(path.relative_to(root)), f"{int(status.st_mtime):x}-{status.st_size:x}", status.st_size  # nginx's ETag


def write_listings(root: Path, home: Path) -> None:
    files = [listed(path, root) for path in files_under(root)]
    contents = "".join(f'<Contents><Key>{key}</Key><ETag>"{tag}"</ETag><Size>{size}</Size></Contents>' for key, tag, size in files)
    (home / "listing.xml").write_text(f"<ListBucketResult><IsTruncated>false</IsTruncated>{contents}</ListBucketResult>")
    blobs = "".join(
        f"<Blob><Name>{key}</Name><Properties><Etag>{tag}</Etag><Content-Length>{size}</Content-Length></Properties></Blob>"
        for key, tag, size in files
    )
    (home / "listinglist.xml").write_text(f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>")
    items = [{"name": key, "size": str(size), "generation": "1"} for key, _, size in files]
    (home / "listing.json").write_text(json.dumps({"kind": "storage#objects", "items": items}))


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
                location ~ ^/{bucket}/?$ {{ try_files /listing$arg_comp.xml =404; }}
                location /storage/ {{ try_files /listing.json =404; }}
                location /download/storage/v1/b/{bucket}/o/ {{ alias {bucket}/; add_header x-goog-generation 1; }}
            }}
        }}"""


@contextmanager
def start_static_bucket(runner: Runner, root: Path, bucket: str) -> Iterator[ObjectStore]:
    port, home = free_port(), runner.home
    (home / bucket).unlink(missing_ok=True)
    os.symlink(root, home / bucket)
    write_listings(root, home)
    (home / "nginx.conf").write_text(configuration(port, bucket))
    with serving(runner, ["nginx", "-e", "stderr", "-p", home, "-c", "nginx.conf"], port, "/ready") as pid:
        yield ObjectStore(port, "unchecked", "unchecked", pid, "/ready")
