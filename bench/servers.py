"""The servers that the benchmarks talk to. Each listens on loopback and ends with its `with` block."""

import http.client
import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from .disk import bytes_under, make_empty
from .process import BenchError, Command, Runner, stop

HOST = "127.0.0.1"
START_SECONDS = 60
MANIFEST_TYPES = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def get(port: int, path: str, accept: str = "*/*") -> bytes:
    with closing(http.client.HTTPConnection(HOST, port, timeout=START_SECONDS)) as connection:
        connection.request("GET", path, headers={"Accept": accept})
        response = connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise BenchError(f"GET {path} gave {response.status}")
        return response.read()


def answers(port: int, path: str) -> bool:
    with suppress(OSError, BenchError):
        get(port, path)
        return True
    return False


@contextmanager
def serving(runner: Runner, command: Command, port: int, ready_path: str) -> Iterator[int]:
    """Gives the server's process id, once it answers."""
    name = Path(command[0]).name
    log_path = runner.home / f"{name}.log"
    with open(log_path, "wb") as log:
        process = runner.start(command, subprocess.DEVNULL, log.fileno(), log.fileno())
    try:
        deadline = time.monotonic() + START_SECONDS
        while not answers(port, ready_path):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{name} did not start:\n{log_path.read_text()[-2000:]}")
            time.sleep(0.02)
        yield process.pid
    finally:
        stop(process)


class Destination(Protocol):
    name: str
    reference: str

    def empty(self) -> None:
        """Forgets every blob, so that the next push can reuse none."""

    def received(self) -> int:
        """Bytes of blobs taken since it was last emptied."""


class Sink:
    name = "sink"

    def __init__(self, port: int) -> None:
        self.port = port
        self.reference = f"{HOST}:{port}/bench:v1"
        self._bytes = self._largest = 0

    def _collect(self) -> None:
        tally = json.loads(get(self.port, "/tally"))
        self._bytes += tally["bytes"]
        self._largest = max(self._largest, tally["largest"])

    def empty(self) -> None:
        self._collect()
        self._bytes = self._largest = 0

    def received(self) -> int:
        self._collect()
        return self._bytes

    def largest_blob(self) -> int:
        self._collect()
        return self._largest


class Registry:
    name = "registry"

    def __init__(self, port: int, root: Path) -> None:
        self.port = port
        self.root = root
        self.log = root.with_name("docker-registry.log")
        self.reference = f"{HOST}:{port}/bench:v1"

    def empty(self) -> None:
        make_empty(self.root)

    def received(self) -> int:
        return bytes_under(self.root / "docker/registry/v2/blobs")

    def layers(self) -> dict[str, int]:
        """The size of each layer of the tagged image, by digest."""
        manifest = self._manifest(self._manifest("v1")["manifests"][0]["digest"])
        return {layer["digest"]: layer["size"] for layer in manifest["layers"]}

    def _manifest(self, name: str) -> Any:
        return json.loads(get(self.port, f"/v2/bench/manifests/{name}", MANIFEST_TYPES))


@dataclass(frozen=True)
class ObjectStore:
    port: int
    access_key: str
    secret_key: str
    pid: int
    ready_path: str

    @property
    def endpoint(self) -> str:
        return f"http://{HOST}:{self.port}"

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = fields[11:13]
        return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def start_sink(runner: Runner, program: Path) -> Iterator[Sink]:
    port = free_port()
    with serving(runner, [program, str(port)], port, "/v2/"):
        yield Sink(port)


@contextmanager
def start_registry(runner: Runner, logged: bool = False) -> Iterator[Registry]:
    port, root, config = free_port(), make_empty(runner.home / "registry"), runner.home / "registry.yml"
    # With no descriptor cache, the registry knows only what is in its directory.
    settings = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": not logged}},
        "storage": {"filesystem": {"rootdirectory": str(root)}, "delete": {"enabled": True}},
        "http": {"addr": f"{HOST}:{port}", "secret": "bench"},
    }
    config.write_text(json.dumps(settings))
    with serving(runner, ["docker-registry", "serve", config], port, "/v2/"):
        yield Registry(port, root)
    shutil.rmtree(root)


@contextmanager
def start_minio(runner: Runner, root: Path) -> Iterator[ObjectStore]:
    port, user, password, ready_path = free_port(), "bench", secrets.token_hex(16), "/minio/health/cluster"
    server = runner.with_variables(
        MINIO_ROOT_USER=user,
        MINIO_ROOT_PASSWORD=password,
        MINIO_BROWSER="off",
        MINIO_UPDATE="off",
        MINIO_API_ODIRECT="off",
        MINIO_SCANNER_SPEED="slowest",
    )
    command: Command = ["minio", "server", "--quiet", "--address", f"{HOST}:{port}", root]
    with serving(server, command, port, ready_path) as pid:
        yield ObjectStore(port, user, password, pid, ready_path)


@contextmanager
def start_delay_to(
    runner: Runner, program: Path, upstream: int, milliseconds: int, ready_path: str = "/v2/", megabits: int = 0
) -> Iterator[int]:
    """The port of the same server, further away, and behind a link of that many megabits a second."""
    if not milliseconds and not megabits:
        yield upstream
        return
    port = free_port()
    with serving(runner, [program, str(port), str(upstream), str(milliseconds), str(megabits)], port, ready_path):
        yield port


@contextmanager
def start_delay(runner: Runner, program: Path, store: ObjectStore, milliseconds: int) -> Iterator[ObjectStore]:
    """The same store, further away."""
    with start_delay_to(runner, program, store.port, milliseconds, store.ready_path) as port:
        yield replace(store, port=port)
