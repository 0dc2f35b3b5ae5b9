"""A bucket into the sink, near and far, and the scratch disk that a build takes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .contenders import EROFS_ORAS, TAR_ORAS, Contender, after_rclone, databake, tar
from .datasets import MEDIUM, Dataset, settle
from .disk import ScratchGauge, bytes_under, files_under, make_empty
from .harness import Harness, Task, cores
from .process import Pipeline, Runner, children_cpu_seconds
from .report import format_seconds, format_size, progress
from .servers import ObjectStore, start_delay, start_minio
from .static_bucket import start_static_bucket

PROGRAMS = ("fusermount3", "minio", "mkfs.erofs", "nginx", "oras", "rclone", "tar")

BUCKET = "dataset"
REGION = "us-east-1"
SPEED_TARGET = 2.0
DELAY_MILLISECONDS = 20
RATE_TARGET = 1500


def with_keys(harness: Harness, store: ObjectStore) -> Harness:
    runner = harness.runner.with_variables(
        AWS_ACCESS_KEY_ID=store.access_key,
        AWS_SECRET_ACCESS_KEY=store.secret_key,
        RCLONE_S3_PROVIDER="Minio",
        RCLONE_S3_ENDPOINT=store.endpoint,
        RCLONE_S3_REGION=REGION,
        RCLONE_S3_ACCESS_KEY_ID=store.access_key,
        RCLONE_S3_SECRET_ACCESS_KEY=store.secret_key,
    )
    return replace(harness, runner=runner)


def databake_from(harness: Harness, store: ObjectStore) -> Contender:
    return databake([harness.databake], "--endpoint", store.endpoint, "--region", REGION)


def fill_bucket(harness: Harness, dataset: Dataset) -> None:
    receipt = dataset.path.with_name("bucket-filled")
    if not receipt.exists():
        progress(f"copying {dataset.shape} into MinIO")
        options = ["--transfers=16", "--no-check-dest", "--ignore-checksum", "--s3-no-head", "--s3-disable-checksum"]
        harness.runner.run(["rclone", "copy", *options, dataset.path, f":s3:{BUCKET}"])
        receipt.touch()


def peak_scratch(harness: Harness, contender: Contender, task: Task) -> int:
    """Takes a run of its own, because watching costs time."""
    gauge = ScratchGauge(harness.scratch)
    harness.push(contender, task, gauge.sample)
    return gauge.peak


def bucket_scratch_row(harness: Harness, store: ObjectStore, task: Task) -> list[str]:
    peak = peak_scratch(harness, databake_from(harness, store), task)
    return ["peak scratch, bucket", format_size(peak), "0 B", harness.report.verdict(peak == 0)]


def stream_scratch_row(harness: Harness, dataset: Dataset) -> list[str]:
    def steps(source: str, reference: str, scratch: Path) -> Sequence[Pipeline]:
        (build,) = databake([harness.databake], f"--jobs={cores()}").steps("-", reference, scratch)
        return [[tar(source, "-"), *build]]

    peak = peak_scratch(harness, Contender("tar | databake", steps), Task.local(dataset, harness.sink))
    bound = cores() * harness.sink.largest_blob()
    target = f"one layer a job: {format_size(bound)}"
    return ["peak scratch, tar on a pipe", format_size(peak), target, harness.report.verdict(peak <= bound)]


def speed_rows(harness: Harness, store: ObjectStore, task: Task) -> list[list[str]]:
    peer = after_rclone(EROFS_ORAS)
    ours, theirs = harness.race(task, databake_from(harness, store), [peer])
    ratio = theirs.median / ours.median
    return [
        ["databake, from MinIO", str(ours), "", ""],
        [peer.name, str(theirs), "", ""],
        ["over the peer", f"{ratio:.2f}x", f"{SPEED_TARGET}x", harness.report.verdict(ratio >= SPEED_TARGET)],
    ]


def latency_rows(harness: Harness, name: str, store: ObjectStore, task: Task, target: int | None) -> list[list[str]]:
    with start_delay(harness.runner, harness.folder / "bin/delay", store, DELAY_MILLISECONDS) as distant:
        ours, theirs = children_cpu_seconds(), store.cpu_seconds()
        (timing,) = harness.race(task, databake_from(harness, distant), [])
        ours, theirs = children_cpu_seconds() - ours, store.cpu_seconds() - theirs
    rate = task.dataset.shape.files / timing.median
    judged = [f"{target:,}", harness.report.verdict(rate >= target)] if target else ["", ""]
    return [
        [f"objects a second from {name}, {DELAY_MILLISECONDS} ms away", f"{rate:,.0f} in {timing}", *judged],
        [f"{name}'s CPU time meanwhile, over databake's", f"{theirs / ours:.2f}x", "", ""],
    ]


def share_rows(harness: Harness, store: ObjectStore, dataset: Dataset) -> list[list[str]]:
    """One directory of the bucket, as a filesystem on which each read is a round trip."""
    if not os.access("/dev/fuse", os.W_OK):
        return [["files from a FUSE share", "not measured: /dev/fuse is closed to this user", "", ""]]
    folder = min(dataset.path.iterdir())
    part = replace(dataset, shape=replace(dataset.shape, files=len(files_under(folder))), size=bytes_under(folder))
    seconds = []
    with start_delay(harness.runner, harness.folder / "bin/delay", store, DELAY_MILLISECONDS) as distant:
        for contender in databake([harness.databake]), TAR_ORAS:
            with mount_bucket(with_keys(harness, distant).runner, f"{BUCKET}/{folder.name}") as share:
                seconds.append(harness.push(contender, Task(part, str(share), harness.sink)).seconds)
    ours, theirs = seconds
    result = f"{format_seconds(ours)}, {theirs / ours:.1f}x as fast as {TAR_ORAS.name}"
    return [[f"{part.shape.files:,} files from a FUSE share, {DELAY_MILLISECONDS} ms away", result, "", ""]]


@contextmanager
def mount_bucket(runner: Runner, path: str) -> Iterator[Path]:
    share = make_empty(runner.home / "share")
    options = ["--read-only", "--daemon", "--use-server-modtime"]
    runner.run(["rclone", "mount", *options, f":s3:{path}", share])
    try:
        yield share
    finally:
        runner.run(["fusermount3", "-uz", share])


def run(harness: Harness) -> None:
    dataset = harness.datasets.folder(MEDIUM)
    settle(dataset)
    task = Task(dataset, f"s3://{BUCKET}", harness.sink)
    with start_minio(harness.runner, dataset.path.with_name("minio")) as store:
        client = with_keys(harness, store)
        fill_bucket(client, dataset)
        scratch_row = bucket_scratch_row(client, store, task)  # first, as it warms the cache
        rows = [*speed_rows(client, store, task), *latency_rows(client, "MinIO", store, task, RATE_TARGET)]
        rows += share_rows(harness, store, dataset)
    # On a few cores MinIO itself is the limit, so this shows what databake can draw.
    with start_static_bucket(harness.runner, dataset.path, BUCKET) as store:
        rows += latency_rows(with_keys(harness, store), "nginx", store, task, None)
    rows += [scratch_row, stream_scratch_row(harness, dataset)]
    harness.report.paragraph(f"### From a bucket to the sink, {dataset.shape}")
    harness.report.table(["measure", "result", "target", "met"], rows)
