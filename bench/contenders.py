"""The ways to get a dataset into a registry, each with the fastest settings we know for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .process import Command, Pipeline

IMAGE_NAME = "image"


@dataclass(frozen=True)
class Contender:
    name: str
    # Given the source, the reference and a scratch directory: what to run, one step after another.
    steps: Callable[[str, str, Path], Sequence[Pipeline]]
    keep: Path | None = None  # where its image file goes after a run


def databake(program: Command, *options: str) -> Contender:
    def steps(source: str, reference: str, scratch: Path) -> Sequence[Pipeline]:
        return [[[*program, "build", source, "-t", reference, "--push", "--json", "--scratch", scratch, *options]]]

    return Contender("databake", steps)


def floor(program: Path, port: int) -> Contender:
    return Contender("floor", lambda source, reference, scratch: [[[program, source, str(port)]]])


def tar(source: str, target: str | Path) -> Command:
    return ["tar", "--blocking-factor=2048", "--numeric-owner", "-cf", target, "-C", source, "."]


def then_oras(name: str, pack: Callable[[str, Path], Command]) -> Contender:
    def steps(source: str, reference: str, scratch: Path) -> Sequence[Pipeline]:
        image = scratch / IMAGE_NAME
        push: Command = ["oras", "push", "--plain-http", "--no-tty", "--disable-path-validation", reference, image]
        return [[pack(source, image)], [push]]

    return Contender(f"{name} + oras", steps)


def mkfs_erofs(source: str, image: Path) -> Command:
    return ["mkfs.erofs", "--quiet", "-x-1", "--all-root", image, source]


def mksquashfs(source: str, image: Path) -> Command:
    skipped = ["-no-compression", "-no-duplicates", "-no-sparse", "-no-xattrs", "-no-exports", "-no-progress"]
    # Its default cache, a quarter of all memory, costs more to fill than it saves.
    tuned = ["-b", "1M", "-mem", "200M", "-small-readers", "8", "-block-readers", "3"]
    return ["mksquashfs", source, image, "-noappend", "-quiet", "-all-root", *tuned, *skipped]


def crane_steps(source: str, reference: str, scratch: Path) -> Sequence[Pipeline]:
    # crane gzips any tar that is not compressed yet, which is slower than zstd at its lightest.
    layer = scratch / "layer.tar.zst"
    push: Command = ["crane", "append", "--insecure", "--oci-empty-base", "-f", layer, "-t", reference]
    return [[tar(source, "-"), ["zstd", "--quiet", "--fast=100", "--no-check", "-o", layer]], [push]]


def after_rclone(peer: Contender) -> Contender:
    def steps(source: str, reference: str, scratch: Path) -> Sequence[Pipeline]:
        copy = scratch / "copy"
        parallel = ["--transfers=64", "--checkers=64", "--fast-list"]
        skipped = ["--no-check-dest", "--ignore-checksum", "--inplace", "--use-server-modtime", "--s3-no-head-object"]
        download: Command = ["rclone", "copy", *parallel, *skipped, source.replace("s3://", ":s3:"), copy]
        return [[download], *peer.steps(str(copy), reference, scratch)]

    return Contender(f"rclone + {peer.name}", steps)


EROFS_ORAS = then_oras("mkfs.erofs", mkfs_erofs)
TAR_ORAS = then_oras("tar", tar)
PEERS = (EROFS_ORAS, then_oras("mksquashfs", mksquashfs), TAR_ORAS, Contender("tar + crane", crane_steps))
