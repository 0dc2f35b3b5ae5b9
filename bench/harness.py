"""Times contenders on equal terms, and refuses a time for work that was not done."""

import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .contenders import IMAGE_NAME, Contender
from .datasets import Dataset, Datasets
from .disk import make_empty
from .process import BenchError, Outcome, Runner, children_disk_bytes
from .report import Report, format_seconds, progress
from .servers import Destination, Sink

FINALISTS = 2
# A run that reads more than this from the disk did not find its files in the page cache.
COLD_BYTES = 32 << 20


@dataclass(frozen=True)
class Task:
    """A dataset, how contenders name it, and where it must go."""

    dataset: Dataset
    source: str
    destination: Destination
    least: int = 0  # bytes that must arrive, where the content compresses

    @staticmethod
    def local(dataset: Dataset, destination: Destination) -> "Task":
        return Task(dataset, str(dataset.path), destination)


@dataclass(frozen=True)
class Timing:
    runs: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    def __str__(self) -> str:
        spread = f"{min(self.runs):.2f}-{max(self.runs):.2f}" if len(self.runs) > 1 else "one run"
        return f"{format_seconds(self.median)} ({spread})"


@dataclass(frozen=True)
class Harness:
    databake: Path
    folder: Path
    runner: Runner
    datasets: Datasets
    sink: Sink
    report: Report
    repeats: int
    budget: float  # seconds of runs after which a contender is not repeated
    picks: int
    pause: float  # seconds between a change and its rebuild
    baseline: Path | None  # another build of databake
    parts: Sequence[str]  # of the sections that have parts

    @property
    def scratch(self) -> Path:
        return self.runner.home / "scratch"

    def chosen(self, parts: Iterable[str]) -> list[str]:
        """All of a section's parts, unless some were asked for."""
        return [part for part in parts if part in self.parts] or list(parts)

    def time(
        self, contender: Contender, source: str, destination: Destination, sample: Callable[[int], None] | None = None
    ) -> Outcome:
        """One run, against whatever the destination holds."""
        make_empty(self.scratch)
        # Else this run would pay for writing back the pages of the one before.
        self.runner.run(["sync", "--file-system", self.scratch])
        steps = contender.steps(source, destination.reference, self.scratch)
        outcomes = [self.runner.run(*step, sample=sample) for step in steps]
        if contender.keep:
            (self.scratch / IMAGE_NAME).replace(contender.keep)
        make_empty(self.scratch)
        return Outcome(sum(outcome.seconds for outcome in outcomes), outcomes[-1].output)

    def push(self, contender: Contender, task: Task, sample: Callable[[int], None] | None = None) -> Outcome:
        """One run into an empty destination. No honest push of random content is smaller than that content."""
        task.destination.empty()
        outcome = self.time(contender, task.source, task.destination, sample)
        received = task.destination.received()
        if received < (task.least or task.dataset.size):
            raise BenchError(
                f"{contender.name} sent only {received:,} bytes to the {task.destination.name}, "
                f"and the dataset holds {task.dataset.size:,}"
            )
        progress(f"{task.dataset.shape}, {task.destination.name}, {contender.name}: {format_seconds(outcome.seconds)}")
        return outcome

    def warm_seconds(self, contender: Contender, task: Task) -> float:
        """Some machines drop idle pages within minutes, so a cold run is made again."""
        before = children_disk_bytes()
        outcome = self.push(contender, task)
        if children_disk_bytes() - before > COLD_BYTES:
            progress("that run read from the disk: repeating it")
            outcome = self.push(contender, task)
        return outcome.seconds

    def race(self, task: Task, ours: Contender, peers: Sequence[Contender]) -> list[Timing]:
        """Our timing, then each peer's. Runs are interleaved, and only the fastest peers go on after the first."""
        runs = {contender: [self.warm_seconds(contender, task)] for contender in (ours, *peers)}
        fastest = sorted(peers, key=lambda peer: runs[peer][0])[:FINALISTS]
        for _ in range(self.repeats - 1):
            for contender in (ours, *fastest):
                if sum(runs[contender]) < self.budget:
                    runs[contender].append(self.warm_seconds(contender, task))
        return [Timing(seconds) for seconds in runs.values()]


def cores() -> int:
    return len(os.sched_getaffinity(0))
