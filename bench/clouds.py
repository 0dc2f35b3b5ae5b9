"""The same objects as gs://, az:// and s3://, from one stand-in that costs almost no CPU."""

from dataclasses import replace

from .contenders import databake
from .datasets import MEDIUM
from .harness import Harness, Task, Timing
from .servers import start_delay
from .static_bucket import start_static_bucket

PROGRAMS = ("nginx",)

BUCKET = "dataset"
MILLISECONDS = 20
MAX_RATIO = 1.2


def run(harness: Harness) -> None:
    dataset = harness.datasets.folder(MEDIUM)
    with start_static_bucket(harness.runner, dataset.path, BUCKET) as near:
        with start_delay(harness.runner, harness.folder / "bin/delay", near, MILLISECONDS) as store:
            flags = ["--anonymous", "--endpoint", store.endpoint]
            tasks = {scheme: Task(dataset, f"{scheme}://{BUCKET}", harness.sink) for scheme in ("s3", "gs", "az")}
            contenders = {scheme: replace(databake([harness.databake], *flags), name=scheme) for scheme in tasks}
            runs = [[harness.warm_seconds(contenders[scheme], tasks[scheme]) for scheme in tasks] for _ in range(harness.repeats)]
    s3, *others = (Timing(seconds) for seconds in zip(*runs))
    rows = [
        [f"{scheme}://", str(timing), f"{timing.median / s3.median:.2f}x", harness.report.verdict(timing.median <= MAX_RATIO * s3.median)]
        for scheme, timing in zip(("gs", "az"), others)
    ]
    harness.report.paragraph(f"### {dataset.shape} from a store {MILLISECONDS} ms away. As s3://, {s3}")
    harness.report.table(["source", "time", "of that", f"within {MAX_RATIO}x"], rows)
