"""A cold first epoch, and later ones, over a link with distance: through `mount` and through the node driver."""

import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .datasets import TINY, Dataset, Shape
from .disk import files_under, make_cold, make_empty
from .harness import Harness, Timing
from .mount_lazy import LEAST_CACHE, Lazy
from .process import BenchError, Command, Runner
from .reading import READERS, Reading, list_names
from .report import format_seconds, format_size, progress
from .routes import CommandLine, NodeDriver, Route, cold
from .servers import HOST, start_delay_to, start_registry

PROGRAMS = ("conda-python", "curl", "docker-registry", "grpcurl")

PHOTOS = Shape(4_000, 110_000, spread=30_000)
SHARDS = Shape(8, 130_000_000)
PARQUET_ROWS = 8_000_000
MILLISECONDS, MEGABITS = 30, 1000
ROOMY_CACHE = 4_000_000_000
ANNOUNCED = 32
SHARING_MOUNTS = 4


@dataclass(frozen=True)
class Row:
    """A measure of each route, over that of the yardstick. They take turns."""

    work: str
    yardstick: Callable[[], float]
    measure: Callable[[Route], float]
    target: float
    show: Callable[[float], str] = format_seconds


@dataclass(frozen=True)
class Trials:
    harness: Harness
    lazy: Lazy
    far_port: int

    @property
    def far(self) -> str:
        return f"{HOST}:{self.far_port}/bench:v1"

    def push(self, dataset: Dataset) -> dict[str, int]:
        layers = self.lazy.push(dataset)
        self.harness.runner.run(["sync", "--file-system", self.lazy.registry.root])
        return layers

    def download(self, layers: Sequence[str], port: int, at_once: int) -> float:
        curl = [*self.lazy.curl(layers, port), "--parallel", "--parallel-immediate", "--parallel-max", str(at_once)]
        command: Command = ["sh", "-c", '"$@" >/dev/null', "sh", *curl]
        return self.harness.runner.run(command).seconds

    def reading(self, dataset: Dataset, seed: str = "one") -> Reading:
        return Reading(self.harness, list_names(dataset, self.harness.runner.home / seed, seed))

    def first_epoch(self, route: Route, reading: Reading, image: str, cache_size: int = ROOMY_CACHE) -> float:
        with cold(route), route.mounts(image, 1, cache_size) as (target,):
            return reading.seconds(target)


def fitting(trials: Trials) -> Row:
    dataset = trials.harness.datasets.folder(PHOTOS)
    layers, reading = list(trials.push(dataset)), trials.reading(dataset)
    return Row(
        f"{dataset.shape} that fit the cache, over a parallel download",
        lambda: trials.download(layers, trials.far_port, READERS),
        lambda route: trials.first_epoch(route, reading, trials.far),
        1.3,
    )


def tiny(trials: Trials) -> Row:
    dataset = trials.harness.datasets.folder(TINY)
    layers, reading = list(trials.push(dataset)), trials.reading(dataset)
    reading.seconds(dataset.path)
    return Row(
        f"{dataset.shape}, over that download and a warm local pass",
        lambda: trials.download(layers, trials.far_port, READERS) + reading.seconds(dataset.path),
        lambda route: trials.first_epoch(route, reading, trials.far),
        2,
    )


def announced(trials: Trials) -> Row:
    dataset = trials.harness.datasets.folder(PHOTOS)
    layers, reading = list(trials.push(dataset)), replace(trials.reading(dataset), announced=ANNOUNCED)
    return Row(
        f"{dataset.shape} with a cache of a seventh, each reader announcing {ANNOUNCED} files, over the download",
        lambda: trials.download(layers, trials.far_port, READERS),
        lambda route: trials.first_epoch(route, reading, trials.far, max(dataset.size // 7, LEAST_CACHE)),
        1.5,
    )


def columns(trials: Trials) -> Row:
    harness, script = trials.harness, Path(__file__).with_name("columns.py")
    file = make_empty(harness.scratch) / "table.parquet"
    harness.runner.run(["conda-python", "-I", script, "write", file, str(round(PARQUET_ROWS * harness.datasets.scale))])
    size, needed = file.stat().st_size, int(harness.runner.run(["conda-python", "-I", script, "read", file]).output)
    trials.push(Dataset(file.parent, Shape(1, size), size))
    shutil.rmtree(file.parent)

    def fetched(route: Route) -> float:
        with trials.lazy.watching() as sizes, cold(route):
            with route.mounts(trials.far, 1, max(size // 2, LEAST_CACHE)) as (target,):
                harness.runner.run(["conda-python", "-I", script, "read", target / file.name])
        return sum(sizes)

    work = f"2 of 8 columns of {format_size(size)} of Parquet, twice the cache: bytes fetched over bytes needed"
    return Row(work, lambda: needed, fetched, 1.25, format_size)


def later_epoch(trials: Trials) -> Row:
    dataset = trials.harness.datasets.folder(PHOTOS)
    first, second = trials.reading(dataset), trials.reading(dataset, "two")
    trials.push(dataset)

    def local() -> float:
        make_cold(files_under(dataset.path))
        return second.seconds(dataset.path)

    def cached(route: Route) -> float:
        with cold(route), route.mounts(trials.lazy.registry.reference, 1, ROOMY_CACHE) as (target,):
            first.seconds(target)
            make_cold([*files_under(route.cache), *files_under(target)])
            return second.seconds(target)

    return Row("a later epoch from the cache's disk, over the same files on that disk, neither in memory", local, cached, 1.5)


def shared(trials: Trials) -> Row:
    dataset = trials.harness.datasets.folder(PHOTOS)
    size = sum(trials.push(dataset).values())
    homes = [make_empty(trials.harness.runner.home / f"reader-{number}") for number in range(SHARING_MOUNTS)]
    readings = [
        Reading(replace(trials.harness, runner=Runner(home)), list_names(dataset, home / "names", home.name)) for home in homes
    ]

    def fetched(route: Route) -> float:
        with trials.lazy.watching() as sizes, cold(route), ThreadPoolExecutor(SHARING_MOUNTS) as pool:
            for _ in range(2):
                with route.mounts(trials.far, SHARING_MOUNTS, size * 4 // 3) as targets:
                    list(pool.map(Reading.seconds, readings, targets))
        return sum(sizes)

    work = f"{SHARING_MOUNTS} mounts on one cache, two epochs: bytes fetched over the image"
    return Row(work, lambda: size, fetched, 1.1, format_size)


def sequential(trials: Trials) -> Row:
    harness, registry = trials.harness, trials.lazy.registry
    dataset = harness.datasets.folder(SHARDS)
    layers = list(trials.push(dataset))
    reading = Reading(harness, list_names(dataset, harness.runner.home / "names", None), readers=1)
    return Row(
        f"one sequential reader of {dataset.shape} on loopback, over curl",
        lambda: trials.download(layers, registry.port, 1),
        lambda route: trials.first_epoch(route, reading, registry.reference),
        2,
    )


PARTS = {
    "fitting": fitting,
    "tiny": tiny,
    "announced": announced,
    "columns": columns,
    "later": later_epoch,
    "shared": shared,
    "sequential": sequential,
}


def cells(harness: Harness, row: Row, routes: Sequence[Route]) -> list[str]:
    runs = [[row.yardstick(), *map(row.measure, routes)] for _ in range(harness.repeats)]
    theirs, *ours = (Timing(values).median for values in zip(*runs))
    progress(f"{row.work}: {[[round(value, 2) for value in run] for run in runs]}")
    met = harness.report.verdict(max(ours[:2]) <= row.target * theirs)
    measured = [f"{value / theirs:.2f}x ({row.show(value)})" for value in ours]
    return [row.work, row.show(theirs), *measured, f"{row.target:g}x", met]


def run(harness: Harness) -> None:
    if os.geteuid():
        raise BenchError("the node driver needs root")
    routes: list[Route] = [CommandLine(harness, harness.databake), NodeDriver(harness)]
    if harness.baseline:
        routes.append(CommandLine(harness, harness.baseline, "baseline"))
    with start_registry(harness.runner, logged=True) as registry:
        delay = harness.folder / "bin/delay"
        with start_delay_to(harness.runner, delay, registry.port, MILLISECONDS, megabits=MEGABITS) as port:
            trials = Trials(harness, Lazy(harness, registry), port)
            rows = [cells(harness, PARTS[part](trials), routes) for part in harness.chosen(PARTS)]
    harness.report.paragraph(f"### {READERS} shuffled readers, and a registry {MILLISECONDS} ms away over {MEGABITS} Mbit/s")
    harness.report.table(["work", "yardstick", *(route.name for route in routes), "target", "met"], rows)
