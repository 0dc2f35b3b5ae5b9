"""mixed_files.py SEED DIR: files in which text, noise and zeros change places near the edges of blocks and clusters."""

import pathlib
import random
import sys

KIB = 1024
EDGES = [1984, 2048, 4032, 4064, 4096, 8192, 24 * KIB, 32 * KIB, 88 * KIB, 256 * KIB, 1024 * KIB]


def main():
    chance = random.Random(sys.argv[1])
    root = pathlib.Path(sys.argv[2])
    root.mkdir(parents=True, exist_ok=True)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(500)]
    prose = " ".join(chance.choices(words, k=100_000)).encode()

    def text(size):
        start = chance.randrange(len(prose))
        return (prose * (size // len(prose) + 2))[start : start + size]

    def mixed(size):
        content = bytearray()
        while len(content) < size:
            content += chance.choice([text, chance.randbytes, bytes])(chance.choice(EDGES[:-1]) + chance.randint(-2, 2))
        return content[:size]

    kinds = {"text": text, "noise": chance.randbytes, "zeros": bytes, "mixed": mixed}
    for name, make in kinds.items():
        sizes = [edge + chance.randint(-1, 1) for edge in EDGES]
        sizes += [1, 40 * KIB + chance.choice(EDGES[:5]), 300 * KIB, chance.randint(1024 * KIB, 3072 * KIB)]
        for size in sizes:
            (root / f"{name}-{size}").write_bytes(make(size))
    (root / "noise-then-text").write_bytes(chance.randbytes(1024 * KIB) + text(50 * KIB))
    (root / "text-then-noise").write_bytes(text(300 * KIB) + chance.randbytes(1024 * KIB + 5))
    for copy in range(3):
        (root / f"copy-{copy}").write_bytes(b"x" * copy + prose[: 200 * KIB])
        (root / f"twin-{copy}").write_bytes(prose[:5000])


main()
