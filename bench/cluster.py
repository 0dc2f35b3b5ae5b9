"""A real cluster with the node driver, which ends with its `with` block."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from .disk import make_empty
from .harness import Harness
from .process import BenchError, Runner

CHART = Path(__file__).resolve().parent.parent / "packaging" / "helm" / "databake"
POLL_SECONDS = 0.01
NUMBERS = count()


class TooSlow(BenchError):
    """A pod did not print its line in time."""


@dataclass(frozen=True)
class Moment:
    """When pods had printed a line, and what the registry had sent by then. Both count from the pods' creation."""

    seconds: float
    fetched: int


@dataclass(frozen=True)
class Cluster:
    runner: Runner
    home: Path
    registry: str
    node_root: Path

    def client(self, program: str, *arguments: str | Path) -> str:
        runner = self.runner.with_variables(KUBECONFIG=str(self.home / "kubeconfig"))
        return runner.run([self.home / "bin" / program, *arguments]).output

    def processes(self, words: bytes) -> Iterator[Path]:
        """The directories in the node's /proc of those whose command line has the words."""
        for process in self.node_root.glob("proc/[0-9]*"):
            try:
                if words.replace(b" ", b"\0") in (process / "cmdline").read_bytes():
                    yield process
            except OSError:
                continue

    def sent(self) -> int:
        """All that the registry's process has written: unlike its log, that includes answers under way."""
        pid = (self.home / "servers/registry.pid").read_text().strip()
        return int((self.node_root / "proc" / pid / "io").read_text().split()[3])

    def driver_peak_memory(self) -> int:
        processes = [*self.processes(b"node driver"), *self.processes(b"node mounter")]
        if len(processes) != 2:
            raise BenchError(f"the node has {len(processes)} processes of the driver, not 2")
        statuses = [(process / "status").read_text() for process in processes]
        return sum(int(kib) << 10 for status in statuses for kib in re.findall(r"VmHWM:\s*(\d+)", status))

    def driver_mounts(self) -> int:
        return (self.node_root / "proc/1/mounts").read_text().count(" /var/lib/databake/mounts/")

    def set_cache_size(self, size: int) -> None:
        where = "-n=kube-system"
        old = self.client("kubectl", "get", "pods", where, "-l=app.kubernetes.io/component=mounter", "-o=name")
        self.client("helm", "upgrade", "databake", CHART, where, "--reuse-values", f"--set=cache.size={size}")
        self.client("kubectl", "wait", where, "--for=delete", "--timeout=120s", *old.split())

    @staticmethod
    def _pod(name: str, script: str, images: Sequence[str]) -> dict[str, object]:
        mounts = [{"name": f"v{number}", "mountPath": f"/data/{number}"} for number in range(len(images))]
        volumes = [{"name": f"v{number}", "image": {"reference": image}} for number, image in enumerate(images)]
        # The shell stays, as a trainer would, and with it the mounts.
        command = ["sh", "-c", f"exec 2>&1; trap exit TERM; {script}; sleep 3600 & wait"]
        container = {"name": "reader", "image": "busybox:1.37", "command": command, "volumeMounts": mounts}
        spec = {"restartPolicy": "Never", "containers": [container], "volumes": volumes}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}

    def _lines(self, pod: str) -> list[str]:
        logs = self.node_root.glob(f"var/log/pods/default_{pod}_*/reader/0.log")
        return [line.split(" ", 3)[3] for log in logs for line in log.read_text().split("\n")[:-1]]

    @contextmanager
    def pods(
        self,
        images: Sequence[Sequence[str]],
        steps: Sequence[tuple[str, str]],
        limit: float = 600,
        sample: Callable[[int], None] = lambda _: time.sleep(POLL_SECONDS),
    ) -> Iterator[list[Moment]]:
        """Runs a pod for each list of images, which it has at /data/0 and so on.

        A step is a command and the start of the line that it must print. The block begins when all pods have done all
        steps, and the pods go when it ends.
        """
        script = "; ".join(command for command, _ in steps)
        names = [f"pod-{next(NUMBERS)}" for _ in images]
        items = [self._pod(name, script, volumes) for name, volumes in zip(names, images)]
        manifest = self.home / "pods.json"
        manifest.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        moments, sent, began = [], self.sent(), time.perf_counter()
        self.client("kubectl", "create", "--validate=false", "-f", manifest)
        for number, (command, expected) in enumerate(steps):
            for pod in names:
                while len(lines := self._lines(pod)) <= number:
                    if time.perf_counter() - began > limit:
                        events = self.client("kubectl", "events", f"--for=pod/{pod}")
                        raise TooSlow(f"`{command}` printed nothing within {limit:g} s:\n{events}")
                    sample(0)
                if not lines[number].startswith(expected):
                    raise BenchError(f"`{command}` printed {lines[number]!r}, not {expected!r}")
            moments.append(Moment(time.perf_counter() - began, self.sent() - sent))
        yield moments
        self.client("kubectl", "delete", "pods", *names)

    def time(self, images: Sequence[Sequence[str]], *steps: tuple[str, str], limit: float = 600) -> list[Moment]:
        with self.pods(images, steps, limit) as moments:
            return moments


@contextmanager
def start_cluster(harness: Harness) -> Iterator[Cluster]:
    runner, home = harness.runner, make_empty(harness.runner.home / "pods")
    script, log_path = Path(__file__).with_name("pod_cluster.sh"), home / "start.log"
    with open(log_path, "wb") as log:
        process = runner.start([script, harness.databake, home], subprocess.PIPE, subprocess.PIPE, log.fileno())
    try:
        # Leaving this block closes the script's input, and waits for it.
        with process:
            words = process.stdout.readline().decode().split() if process.stdout else []
            if not words:
                raise BenchError(f"the cluster did not start:\n{log_path.read_text()[-2000:]}")
            yield Cluster(runner, home / "cluster", words[0], Path("/proc", words[1], "root"))
    finally:
        shutil.rmtree(home)
