"""What a rebuild reads and sends after each kind of change, against the real registry."""

import json
import random
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .contenders import EROFS_ORAS, databake
from .datasets import MEDIUM, Dataset, settle, write_folder
from .disk import bytes_under, files_under
from .harness import Harness, Task
from .process import BenchError
from .report import format_seconds, format_size, progress
from .servers import Registry, start_registry

PROGRAMS = ("docker-registry", "mkfs.erofs", "oras")

ONE_FILE_SHARE = 0.10
NEW_FOLDER_SHARE = 0.05


@dataclass(frozen=True)
class Cost:
    seconds: float
    read: int
    sent: int


def worst(costs: Sequence[Cost]) -> Cost:
    return Cost(max(c.seconds for c in costs), max(c.read for c in costs), max(c.sent for c in costs))


def change_file(path: Path, generator: random.Random) -> None:
    path.write_bytes(generator.randbytes(path.stat().st_size))


def add_file(beside: Path, generator: random.Random) -> None:
    beside.with_stem(f"{beside.stem}-{generator.getrandbits(32):08x}").write_bytes(generator.randbytes(MEDIUM.size))


def remove_file(path: Path, _generator: random.Random) -> None:
    path.unlink()


EDITS: dict[str, Callable[[Path, random.Random], None]] = {
    "changed": change_file,
    "added": add_file,
    "removed": remove_file,
}


class History:
    """Builds of one tag, each on top of the one before, and the table of what they cost."""

    def __init__(self, harness: Harness, registry: Registry, dataset: Dataset) -> None:
        self.harness = harness
        self.registry = registry
        self.dataset = dataset
        self.digest = ""
        self.layers: dict[str, int] = {}
        self.rows: list[list[str]] = []

    def build(self, source: Path, *, differs: bool) -> Cost:
        """The byte counts are databake's own, so they are checked against what the registry now holds."""
        outcome = self.harness.time(databake([self.harness.databake]), str(source), self.registry)
        result = json.loads(outcome.output)
        cost = Cost(outcome.seconds, result["fetched_bytes"], result["uploaded_bytes"])
        layers = self.registry.layers()
        new_bytes = sum(size for digest, size in layers.items() if digest not in self.layers)
        if (result["digest"] != self.digest) != differs:
            raise BenchError("a rebuild missed a change" if differs else "the same files gave another digest")
        if cost.sent < new_bytes:
            raise BenchError(f"databake reports {cost.sent:,} bytes sent, and the new layers hold {new_bytes:,}")
        self.digest, self.layers = result["digest"], layers
        return cost

    def build_changed(self, source: Path, *, differs: bool = True) -> Cost:
        time.sleep(self.harness.pause)
        return self.build(source, differs=differs)

    def record(self, case: str, cost: Cost, target: str = "", met: bool | None = None) -> None:
        progress(f"{case}: {format_seconds(cost.seconds)}")
        sizes = [f"{format_size(size)} ({size / self.dataset.size:.1%})" for size in (cost.read, cost.sent)]
        verdict = "" if met is None else self.harness.report.verdict(met)
        self.rows.append([case, format_seconds(cost.seconds), *sizes, target, verdict])


def same_files(history: History, copy: Path) -> None:
    source = history.dataset.path
    history.record("first build", history.build(source, differs=True))
    # The build record is a blob too, so "no layer" means less than the smallest one.
    smallest_layer = min(history.layers.values())
    cost = history.build(source, differs=False)
    history.record("unchanged", cost, "nothing read, no layer sent", cost.read == 0 and cost.sent < smallest_layer)
    shutil.copytree(source, copy, copy_function=shutil.copyfile)
    cost = history.build_changed(copy, differs=False)
    history.record("a fresh copy", cost, "no layer sent", cost.sent < smallest_layer)


def single_files(history: History, copy: Path) -> None:
    picks = history.harness.picks
    for name, edit in EDITS.items():
        generator = random.Random(name)
        costs = []
        for path in generator.sample(files_under(copy), picks):
            edit(path, generator)
            costs.append(history.build_changed(copy))
        cost = worst(costs)
        met = max(cost.read, cost.sent) <= history.dataset.size * ONE_FILE_SHARE
        history.record(f"one file {name}, worst of {picks}", cost, f"at most {ONE_FILE_SHARE:.0%}", met)


def new_folder(history: History, copy: Path) -> None:
    shape = history.dataset.shape
    shape = replace(shape, files=max(1, round(shape.files * NEW_FOLDER_SHARE)))
    folders = sorted(copy.iterdir())
    middle = folders[len(folders) // 2]
    size = write_folder(middle.with_name(f"{middle.name}-new"), shape.contents("new folder"))
    bound = size + 2 * max(history.layers.values())
    cost = history.build_changed(copy)
    target = f"itself and two layers: {format_size(bound)}"
    history.record(f"a new directory of {format_size(size)}", cost, target, max(cost.read, cost.sent) <= bound)


def check_against_clean_build(history: History, copy: Path) -> None:
    harness = history.harness
    outcome = harness.time(databake([harness.databake], "--no-cache"), str(copy), harness.sink)
    if json.loads(outcome.output)["digest"] != history.digest:
        raise BenchError("the last rebuild and a clean build of the same files have different digests")


def peer(history: History, copy: Path) -> None:
    """Its image is one blob, which any change replaces. An earlier version in the registry would save it nothing."""
    dataset = replace(history.dataset, path=copy, size=bytes_under(copy))
    outcome = history.harness.push(EROFS_ORAS, Task.local(dataset, history.registry))
    history.record(f"{EROFS_ORAS.name}, any change", Cost(outcome.seconds, dataset.size, history.registry.received()))


def run(harness: Harness) -> None:
    dataset = harness.datasets.folder(MEDIUM)
    settle(dataset)
    harness.push(databake([harness.databake]), Task.local(dataset, harness.sink))  # warms the cache
    copy = harness.runner.home / "copy"
    with start_registry(harness.runner) as registry:
        history = History(harness, registry, dataset)
        for stage in (same_files, single_files, new_folder, check_against_clean_build, peer):
            stage(history, copy)
    shutil.rmtree(copy)
    harness.report.paragraph(f"### Rebuilds into the registry, {dataset.shape}")
    harness.report.table(["case", "time", "read", "sent", "target", "met"], history.rows)
