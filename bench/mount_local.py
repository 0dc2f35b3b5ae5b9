"""A shuffled, cold pass over a local image: databake's mounts beside other FUSE programs, and beside unpacking."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from .datasets import Dataset
from .disk import files_under, make_cold, make_empty
from .harness import Harness, Timing
from .mounting import Mount, mounted, mounted_by
from .reading import READERS, Reading, list_names
from .report import format_seconds, progress

# Seconds of runs after which a way is not repeated, as a share of --budget.
BUDGET_SHARE = 0.4


@dataclass
class Way:
    name: str
    files: Sequence[Path]
    mount: Callable[[], AbstractContextManager[Mount]]
    runs: list[float] = field(default_factory=list)

    def measure(self, reading: Reading) -> None:
        make_cold(self.files)
        with self.mount() as mount:
            self.runs.append(reading.seconds(mount.folder))
        progress(f"{reading.names.dataset.shape}, {self.name}: {format_seconds(self.runs[-1])}")


def our_ways(harness: Harness, dataset: Dataset, home: Path) -> list[Way]:
    def way(name: str, layout: Path, *options: str) -> Way:
        return Way(name, files_under(layout), partial(mounted, harness, f"oci:{layout}", *options))

    default, packed = home / "default", home / "packed"
    harness.runner.run([harness.databake, "build", dataset.path, "-o", default])
    harness.runner.run([harness.databake, "build", dataset.path, "-o", packed, "--format=squashfs", "--no-tar"])
    ways = [way("databake, FUSE", default, "--lazy"), way("databake, FUSE, SquashFS", packed, "--lazy")]
    if harness.baseline:
        other = replace(harness, databake=harness.baseline)
        for name, layout in ("baseline, FUSE", default), ("baseline, FUSE, SquashFS", packed):
            ways.append(Way(name, files_under(layout), partial(mounted, other, f"oci:{layout}", "--lazy")))
    if not os.geteuid():
        with mounted(harness, f"oci:{default}", "--unchecked") as mount:
            ways += [way("databake, kernel", default, "--unchecked")] if mount.method == "kernel" else []
    return ways


def peer_ways(harness: Harness, dataset: Dataset, home: Path) -> list[Way]:
    """Each reads what its own tool makes by default, but for zstd in place of gzip, which is slower."""
    squashfs, erofs = home / "peer.sqfs", home / "peer.erofs"
    harness.runner.run(["mksquashfs", dataset.path, squashfs, "-quiet", "-comp", "zstd", "-Xcompression-level", "3"])
    harness.runner.run(["mkfs.erofs", "--quiet", erofs, dataset.path])
    images = {"squashfuse": squashfs, "squashfuse_ll": squashfs, "erofsfuse": erofs}
    return [Way(program, [image], partial(mounted_by, harness, program, image)) for program, image in images.items()]


def unpack_row(harness: Harness, reading: Reading, layout: Path) -> list[str]:
    """The files are then in the page cache, which is as good as this way gets."""
    folder = make_empty(layout.with_name("unpacked"))
    layers = json.loads(harness.runner.run([harness.databake, "inspect", "--json", f"oci:{layout}"]).output)["layers"]
    blobs = [layout / "blobs" / layer["digest"].replace(":", "/") for layer in layers]
    make_cold(blobs)
    unpacking = sum(harness.runner.run(["tar", "-xf", blob, "-C", folder]).seconds for blob in blobs)
    seconds = reading.seconds(folder)
    return ["untar, then read", f"{format_seconds(unpacking)} + {format_seconds(seconds)}", "", "", ""]


def measure(harness: Harness, dataset: Dataset, target: float) -> None:
    home = make_empty(harness.runner.home / "local")
    reading = Reading(harness, list_names(dataset, home / "names", "local"))
    ours, peers = our_ways(harness, dataset, home), peer_ways(harness, dataset, home)
    for _ in range(harness.repeats):
        for way in ours + peers:
            if sum(way.runs) < harness.budget * BUDGET_SHARE or not way.runs:
                way.measure(reading)
    best = min(Timing(peer.runs).median for peer in peers)
    rows = []
    for way in ours + peers:
        ratio = best / Timing(way.runs).median
        judged = [f"{target:g}x", harness.report.verdict(ratio >= target)] if way is ours[0] else ["", ""]
        rows.append([way.name, str(Timing(way.runs)), f"{ratio:.2f}x", *judged])
    rows.append(unpack_row(harness, reading, home / "default"))
    shutil.rmtree(home)
    harness.report.paragraph(f"### Mounts: a shuffled, cold, local pass by {READERS} readers over {dataset.shape}")
    harness.report.table(["through", "time", "over the fastest peer", "target", "met"], rows)
