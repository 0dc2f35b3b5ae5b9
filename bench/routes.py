"""The two ways to a lazy mount, each with default flags: `databake mount`, and the node driver without a kubelet."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .harness import Harness
from .process import BenchError, Command, stop

PROTOCOL_DIR = Path(__file__).resolve().parent.parent / "src" / "node"
START_SECONDS = 30


class Route(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def cache(self) -> Path: ...

    def mounts(self, image: str, count: int, cache_size: int) -> AbstractContextManager[Sequence[Path]]:
        """The cache stays afterwards."""


@contextmanager
def cold(route: Route) -> Iterator[None]:
    try:
        yield
    finally:
        shutil.rmtree(route.cache, ignore_errors=True)


@dataclass(frozen=True)
class CommandLine:
    harness: Harness
    program: Path
    name: str = "`mount --lazy`"

    @property
    def cache(self) -> Path:
        return self.harness.runner.home / "cache"

    @contextmanager
    def mounts(self, image: str, count: int, cache_size: int) -> Iterator[Sequence[Path]]:
        runner = self.harness.runner
        dirs = [runner.home / f"mounted-{number}" for number in range(count)]
        flags = ["--lazy", f"--cache-dir={self.cache}", f"--cache-size={cache_size}"]
        with ExitStack() as stack:
            for target in dirs:
                runner.run([self.program, "mount", image, target, *flags])
                stack.callback(runner.run, [self.program, "umount", target])
            yield dirs


@dataclass(frozen=True)
class NodeDriver:
    harness: Harness
    name: str = "node driver"

    @property
    def home(self) -> Path:
        return self.harness.runner.home / "node"

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    def _start(self, stack: ExitStack, role: str, *flags: str) -> None:
        runner, databake = self.harness.runner.with_variables(TMPDIR=str(self.home)), self.harness.databake
        log = stack.enter_context(open(self.home / f"{role}.log", "wb")).fileno()
        command: Command = [databake, "node", role, f"--dir={self.home}", *flags]
        stack.callback(stop, runner.start(command, subprocess.DEVNULL, log, log))
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                runner.run([databake, "node", "check", role])
                return
            except BenchError:
                if time.monotonic() > deadline:
                    raise

    def _call(self, method: str, request: dict[str, object]) -> None:
        client: Command = ["grpcurl", "-plaintext", "-import-path", PROTOCOL_DIR, "-proto", "csi.proto"]
        socket = "unix:node/plugins_registry/databake.io-reg.sock"
        self.harness.runner.run([*client, "-d", json.dumps(request), socket, f"csi.v1.Node/{method}"])

    @contextmanager
    def mounts(self, image: str, count: int, cache_size: int) -> Iterator[Sequence[Path]]:
        dirs = [self.home / f"pod-{number}" for number in range(count)]
        (self.home / "plugins_registry").mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self._start(stack, "driver", "--node-name=bench", f"--kubelet-dir={self.home}")
            self._start(stack, "mounter", f"--cache-size={cache_size}")
            for target in dirs:
                volume: dict[str, object] = {"volume_id": target.name, "target_path": str(target)}
                self._call("NodePublishVolume", {**volume, "volume_context": [{"key": "reference", "value": image}]})
                stack.callback(self._call, "NodeUnpublishVolume", volume)
            yield dirs
