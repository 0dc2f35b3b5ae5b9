"""From a pod's creation to its first read of a stock image volume, on each snapshotter, beside an ordinary tar.gz image."""

import hashlib
import os
from pathlib import Path

from .datasets import PICTURES, TINY, Dataset
from .disk import files_under
from .harness import Harness
from .process import BenchError
from .report import format_seconds

PROGRAMS = ("busybox", "containerd", "crane", "docker-registry", "jq", "kubelet", "mkfs.erofs", "runc")


def row(harness: Harness, dataset: Dataset) -> list[str]:
    file, script = files_under(dataset.path)[-1], Path(__file__).with_name("pod_start.sh")
    outcome = harness.runner.run([script, harness.databake, dataset.path, file.relative_to(dataset.path)])
    seconds = []
    for line in outcome.output.splitlines():
        created, spoke, *said = line.split()
        if hashlib.sha256(file.read_bytes()).hexdigest() not in said:
            raise BenchError(f"a pod did not read the right bytes: {line}")
        seconds.append(float(spoke) - float(created))
    theirs, *ours = seconds
    cells = [f"{format_seconds(time)}, {theirs / time:.1f}x as fast" for time in ours]
    return [str(dataset.shape), format_seconds(theirs), *cells]


def run(harness: Harness) -> None:
    if os.geteuid():
        raise BenchError("a kubelet needs root")
    # A quick look starts three nodes, not six.
    shapes = (TINY, PICTURES) if harness.datasets.scale >= 1 else (TINY,)
    rows = [row(harness, harness.datasets.folder(shape)) for shape in shapes]
    harness.report.paragraph("### From a pod's creation to its first read, one run")
    harness.report.table(["files", "tar.gz image", "`TAG`", "`TAG-erofs`, on the EROFS snapshotter"], rows)
