"""Measures databake's speed and memory, prints the tables and saves them."""

import argparse
import math
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from . import build, clouds, compress, epoch, incremental, lifecycle, machine, memory, mount, pod, remote, scale
from . import snapshotters, tables
from .datasets import SETTLE_SECONDS, Datasets
from .disk import make_empty
from .harness import Harness
from .process import BenchError, Runner, require
from .report import Report, progress
from .servers import start_sink

SECTIONS = {
    "build": (build.run, build.PROGRAMS),
    "memory": (memory.run, memory.PROGRAMS),
    "pod": (pod.run, pod.PROGRAMS),
    "snapshotters": (snapshotters.run, snapshotters.PROGRAMS),
    "scale": (scale.run, scale.PROGRAMS),
    "remote": (remote.run, remote.PROGRAMS),
    "clouds": (clouds.run, clouds.PROGRAMS),
    "lifecycle": (lifecycle.run, lifecycle.PROGRAMS),
    "incremental": (incremental.run, incremental.PROGRAMS),
    "compress": (compress.run, compress.PROGRAMS),
    "tables": (tables.run, tables.PROGRAMS),
    "epoch": (epoch.run, epoch.PROGRAMS),
    "mount": (mount.run, mount.PROGRAMS),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the datasets' size (default: 1)")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs behind each median (default: 3)")
    parser.add_argument("--budget", type=float, default=12, help="seconds after which repeats stop (default: 12)")
    parser.add_argument("--picks", type=int, default=4, help="files tried for each kind of change (default: 4)")
    parser.add_argument("--pause", type=float, default=SETTLE_SECONDS, help="seconds from a change to its rebuild")
    parts = [*pod.PARTS, *epoch.PARTS, *lifecycle.PARTS]
    parser.add_argument("--part", action="append", choices=parts, default=[], help="only this part of its section")
    parser.add_argument("--databake", type=Path, required=True, help="the program to measure")
    parser.add_argument("--baseline", type=Path, help="another build of databake, to time beside it")
    parser.add_argument("--folder", type=Path, required=True, help="holds bin/, the datasets and the results")
    arguments = parser.parse_intermixed_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"no section {name!r}: choose from {', '.join(SECTIONS)}")
    if not 0 < arguments.scale < math.inf or arguments.repeats < 1 or not 1 <= arguments.picks <= 10:
        parser.error("--scale and --repeats must be above 0, and --picks from 1 to 10")
    if not 0 <= arguments.pause < math.inf:
        parser.error("--pause must be 0 or more")
    arguments.sections = list(dict.fromkeys(arguments.sections or SECTIONS))
    return arguments


def run_sections(harness: Harness, names: Sequence[str]) -> bool:
    """A section that fails does not cost the others their figures."""
    complete = True
    for name in names:
        began = time.monotonic()
        try:
            SECTIONS[name][0](harness)
        except BenchError as error:
            progress(f"{name}: {error}")
            harness.report.paragraph(f"**The {name} section failed.**")
            complete = False
        progress(f"{name} took {time.monotonic() - began:.0f} s")
    return complete


def run(arguments: argparse.Namespace) -> bool:
    programs = sorted({program for name in arguments.sections for program in SECTIONS[name][1]})
    require(*programs)
    folder, report = arguments.folder.resolve(), Report()
    runner = Runner(make_empty(folder / "work"))
    datasets = Datasets(folder / "data", arguments.scale)
    try:
        with start_sink(runner, folder / "bin/sink") as sink:
            effort = (arguments.repeats, arguments.budget, arguments.picks, arguments.pause)
            databake, baseline = arguments.databake.resolve(), arguments.baseline and arguments.baseline.resolve()
            harness = Harness(databake, folder, runner, datasets, sink, report, *effort, baseline, arguments.part)
            machine.describe(harness, programs)
            if arguments.scale != 1:
                report.paragraph(f"**At scale {arguments.scale:g}. The targets are set for scale 1.**")
            complete = run_sections(harness, arguments.sections)
    finally:
        shutil.rmtree(runner.home)
    report.paragraph(f"{sum(report.verdicts)} of {len(report.verdicts)} targets met.")
    results = folder / f"results-{'-'.join(arguments.sections + arguments.part)}.md"
    results.write_text("\n".join(report.lines))
    progress(f"saved {results}")
    return complete


def main() -> int:
    # Unwind as for Ctrl-C, so that no server outlives us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if run(parse_arguments()) else 1
    except (BenchError, OSError) as error:
        progress(str(error))
    except KeyboardInterrupt:
        progress("interrupted")
    return 1


if __name__ == "__main__":
    sys.exit(main())
