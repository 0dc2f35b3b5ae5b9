"""Copying a dataset, listing and pruning a thousand tags, and filtering by a long list."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .datasets import Shape
from .disk import make_empty
from .harness import Harness, Timing
from .numbered_tar import FILES_PER_FOLDER, path_of
from .peak import PeakGauge
from .process import BenchError, Command, Runner
from .report import format_memory, format_seconds
from .servers import HOST, Registry, start_delay_to, start_registry

PROGRAMS = ("crane", "docker-registry", "time")

COPIED = Shape(8, 130_000_000)
TAGS, KEPT_TAGS = 1000, 10
MILLISECONDS = 30
MAX_TAG_SECONDS = 10
FILES, PATTERNS = 1_000_000, 100_000
MAX_FILTER_SECONDS = 2


def measure_copy(harness: Harness, source: Registry) -> None:
    dataset, runner = harness.datasets.folder(COPIED), harness.runner
    runner.run([harness.databake, "build", dataset.path, "-t", source.reference, "--push"])
    with start_registry(Runner(make_empty(runner.home / "target"))) as target:

        def copy(program: Path | str) -> tuple[float, int]:
            gauge = PeakGauge(runner)
            target.empty()
            runner.run(["sync", "--file-system", target.root])
            seconds = runner.run(gauge.around([program, "copy", source.reference, target.reference])).seconds
            if target.received() < dataset.size:
                raise BenchError(f"{program} copied only {target.received():,} of {dataset.size:,} bytes")
            return seconds, gauge.peak()

        runs = [(copy(harness.databake), copy("crane")) for _ in range(harness.repeats)]
    ours, theirs = (Timing([run[side][0] for run in runs]) for side in (0, 1))
    peaks = [format_memory(max(run[side][1] for run in runs), 0) for side in (0, 1)]
    harness.report.paragraph(f"### A copy of {dataset.shape} between two registries")
    row = [f"{ours}, {peaks[0]}", f"{theirs}, {peaks[1]}", *harness.report.speedup(theirs.median / ours.median, 1)]
    harness.report.table(["databake", "crane", "as fast", "target", "met"], [row])


def measure_tags(harness: Harness, registry: Registry) -> None:
    runner, count = harness.runner, max(2 * KEPT_TAGS, round(TAGS * harness.datasets.scale))

    def push(number: int) -> None:
        own = Runner(make_empty(runner.home / f"night-{number}"))
        (own.home / "night.txt").write_text(str(number))
        own.run([harness.databake, "build", "night.txt", "-t", f"{HOST}:{registry.port}/nightly:{number:04}", "--push", "--no-cache"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(push, range(count)))
    rows = []
    with start_delay_to(runner, harness.folder / "bin/delay", registry.port, MILLISECONDS) as port:
        prune = ["prune", f"--keep={KEPT_TAGS}"]
        steps = [("list", ["list"], count), ("prune: the plan", prune, count - KEPT_TAGS)]
        for name, words, expected in [*steps, ("prune of one tag", ["prune", f"--keep={count - 1}", "--yes"], 1)]:
            outcome = runner.run([harness.databake, *words, f"{HOST}:{port}/nightly", "--json"])
            result = json.loads(outcome.output)
            if len(result if name == "list" else result["removed"]) != expected:
                raise BenchError(f"{name} did not find {expected} datasets")
            met = harness.report.verdict(outcome.seconds < MAX_TAG_SECONDS)
            rows.append([name, format_seconds(outcome.seconds), f"{MAX_TAG_SECONDS} s", met])
    harness.report.paragraph(f"### {count:,} datasets in one repository, {MILLISECONDS} ms away, one run")
    harness.report.table(["command", "time", "target", "met"], rows)


def measure_filter(harness: Harness, _: Registry) -> None:
    runner, directories = harness.runner, max(1, round(FILES * harness.datasets.scale / FILES_PER_FOLDER))
    files, listing = directories * FILES_PER_FOLDER, runner.home / "unwanted"
    unwanted = range(0, files, FILES // PATTERNS)
    listing.write_text("".join(f"{path_of(number)}\n" for number in unwanted))

    def plan(expected: int, *options: str) -> float:
        source: Command = [sys.executable, "-I", Path(__file__).with_name("numbered_tar.py"), str(directories)]
        outcome = runner.run(source, [harness.databake, "build", "-", "--dry-run", "--json", *options])
        if json.loads(outcome.output)["files"] != expected:
            raise BenchError(f"the plan does not hold {expected:,} files")
        return outcome.seconds

    runs = [(plan(files), plan(files - len(unwanted), f"--exclude-from={listing}")) for _ in range(harness.repeats)]
    plain, filtered = (Timing(side) for side in zip(*runs))
    met = harness.report.verdict(filtered.median - plain.median < MAX_FILTER_SECONDS)
    harness.report.paragraph(f"### A dry run of {files:,} files, less a list of {len(unwanted):,} paths")
    harness.report.table(["no list", "with the list", "target", "met"], [[str(plain), str(filtered), f"{MAX_FILTER_SECONDS} s more", met]])


PARTS = {"copy": measure_copy, "tags": measure_tags, "filter": measure_filter}


def run(harness: Harness) -> None:
    for part in harness.chosen(PARTS):
        with start_registry(harness.runner) as registry:
            PARTS[part](harness, registry)
