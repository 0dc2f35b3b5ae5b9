"""A folder into a registry, beside the usual ways to do it and beside the least that any way must do."""

from dataclasses import replace
from pathlib import Path

from .contenders import PEERS, TAR_ORAS, databake, floor
from .datasets import LARGE, MEDIUM, TINY, settle
from .disk import evict, files_under
from .harness import Harness, Task, Timing
from .servers import start_registry

PROGRAMS = ("crane", "docker-registry", "mkfs.erofs", "mksquashfs", "oras", "tar", "zstd")

# How many times as fast as the fastest peer databake must be: into the sink, and into the registry.
TARGETS = {TINY: (2.2, None), MEDIUM: (2.5, 1.4), LARGE: (2.5, 1.4)}
# How many times the floor's time it may take.
FLOOR_TARGETS = {MEDIUM: 1.0, LARGE: 1.0}


def race_row(harness: Harness, task: Task, target: float | None) -> list[str]:
    ours, *peers = harness.race(task, databake([harness.databake]), PEERS)
    ratio = min(peer.median for peer in peers) / ours.median
    judged = harness.report.speedup(ratio, target)
    return [str(task.dataset.shape), task.destination.name, str(ours), *map(str, peers), *judged]


def floor_row(harness: Harness, task: Task, target: float | None) -> list[str]:
    least = floor(harness.folder / "bin/floor", harness.sink.port)
    ours, bare = harness.race(task, databake([harness.databake]), [least])
    ratio = ours.median / bare.median
    judged = [f"at most {target}x", harness.report.verdict(ratio <= target)] if target else ["none", ""]
    return [str(task.dataset.shape), str(ours), str(bare), f"{ratio:.2f}x", *judged]


def baseline_row(harness: Harness, task: Task, program: Path) -> list[str]:
    ours, other = harness.race(task, databake([harness.databake]), [replace(databake([program]), name="baseline")])
    ratio = ours.median / other.median
    return [str(task.dataset.shape), task.destination.name, str(ours), str(other), f"{ratio:.2f}x"]


def cold_row(harness: Harness, task: Task) -> list[str]:
    timings = []
    for contender in databake([harness.databake]), floor(harness.folder / "bin/floor", harness.sink.port), TAR_ORAS:
        for path in files_under(task.dataset.path):
            evict(path)
        timings.append(Timing([harness.push(contender, task).seconds]))
    return [str(task.dataset.shape), *map(str, timings), f"{timings[-1].median / timings[0].median:.2f}x"]


def run(harness: Harness) -> None:
    datasets = [harness.datasets.folder(shape) for shape in TARGETS]
    settle(*datasets)
    sink_rows, registry_rows, floor_rows, cold_rows, baseline_rows = [], [], [], [], []
    with start_registry(harness.runner) as registry:
        for dataset, (shape, (sink_target, registry_target)) in zip(datasets, TARGETS.items()):
            into_sink = Task.local(dataset, harness.sink)
            # Warms the cache, and the memory that a peer's image will take: a virtual machine is slow on first touch.
            harness.push(TAR_ORAS, into_sink)
            sink_rows.append(race_row(harness, into_sink, sink_target))
            floor_rows.append(floor_row(harness, into_sink, FLOOR_TARGETS.get(shape)))
            registry_rows.append(race_row(harness, Task.local(dataset, registry), registry_target))
            if harness.baseline:
                for task in into_sink, Task.local(dataset, registry):
                    baseline_rows.append(baseline_row(harness, task, harness.baseline))
            cold_rows.append(cold_row(harness, into_sink))
    report = harness.report
    report.paragraph("### Build and push a directory")
    report.table(
        ["files", "into", "databake", *(peer.name for peer in PEERS), "over the fastest peer", "target", "met"],
        sink_rows + registry_rows,
    )
    report.paragraph("### Beside the floor, into the sink")
    report.table(["files", "databake", "floor", "times the floor", "target", "met"], floor_rows)
    report.paragraph("### From a cold cache, into the sink")
    report.table(["files", "databake", "floor", TAR_ORAS.name, "over the peer"], cold_rows)
    if baseline_rows:
        report.paragraph("### Beside the baseline")
        report.table(["files", "into", "databake", "baseline", "times the baseline"], baseline_rows)
