"""many_mounts.py MOUNT_HOST REGISTRY SCENARIO

Drives mount_host in the current folder. The image setN:v1 holds the folder $SETS/N, and userN has the password secretN.
"""

import errno
import os
import random
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HELD, CYCLES, HELD_SETS, SETS, USERS, CHANNELS = 50, 1000, 4, 6, 5, 3
THREADS_OF_AN_IDLE_MOUNT = 8
ORIGINALS = Path(os.environ["SETS"])
NAMES = [[str(p.relative_to(ORIGINALS / str(n))) for p in (ORIGINALS / str(n)).glob("*/*")] for n in range(SETS)]


class Host:
    def __init__(self) -> None:
        pairs = [socket.socketpair() for _ in range(CHANNELS)]
        theirs = [pair[1].detach() for pair in pairs]
        # What malloc keeps for each thread would count as allocated.
        os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
        self.process = subprocess.Popen([sys.argv[1], "cache", "8000000", *map(str, theirs)], pass_fds=theirs)
        self.channels = [pair[0].makefile("rw") for pair in pairs]
        self.proc = Path(f"/proc/{self.process.pid}")
        for descriptor in theirs:
            os.close(descriptor)

    def ask(self, line: str, channel: int = 0) -> str:
        print(line, file=self.channels[channel], flush=True)
        return self.channels[channel].readline().strip()

    def open(self, slot: int, image: int, user: int, channel: int = 0) -> None:
        answer = self.ask(f"open {slot} {sys.argv[2]}/set{image}:v1 user{user} secret{user}", channel)
        assert answer == "ok", answer

    def status(self, field: str) -> int:
        return int((self.proc / "status").read_text().split(f"{field}:")[1].split()[0])

    def descriptors(self) -> tuple[int, int]:
        """Gives the number of files, and that of the sockets and pipes, which idle connections keep."""
        links = list((self.proc / "fd").iterdir())
        sockets = sum(link.is_socket() or link.is_fifo() for link in links)
        return len(links) - sockets, sockets

    def await_threads(self, limit: int) -> None:
        deadline = time.monotonic() + 30
        while self.status("Threads") > limit:
            assert time.monotonic() < deadline, f"{self.status('Threads')} threads stay, not {limit}"
            time.sleep(0.1)

    def end(self) -> None:
        for channel in self.channels:
            channel.close()
        assert self.process.wait() == 0


def check(slot: int, image: int, name: str) -> int:
    with open(f"{slot}/{name}", "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        data = file.read()
    assert data == (ORIGINALS / str(image) / name).read_bytes(), f"{slot}/{name} is wrong"
    return len(data)


def read_held(stop: threading.Event) -> int:
    reads = 0
    while not stop.wait(0.005):
        slot = random.randrange(HELD)
        check(slot, slot % HELD_SETS, random.choice(NAMES[slot % HELD_SETS]))
        reads += 1
    return reads


def open_and_close(host: Host, channel: int, cycles: range) -> None:
    slot = HELD + channel
    for cycle in cycles[channel::CHANNELS]:
        image = cycle // 2 % SETS
        if cycle % 50 == 0:
            assert "401" in host.ask(f"open {slot} {sys.argv[2]}/set{image}:v1 user0 wrong", channel)
        host.open(slot, image, cycle % USERS, channel)
        name = random.choice(NAMES[image])
        check(slot, image, name)
        # The mount ends while it is in use, and with reads on their way.
        with open(f"{slot}/{random.choice(NAMES[image])}", "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
            assert host.ask(f"close {slot}", channel).isdigit()
            try:
                file.close()
            except OSError as error:
                assert error.errno == errno.ENOTCONN
        assert not os.path.exists(str(slot))


def churn(host: Host, cycles: range) -> None:
    with ThreadPoolExecutor(CHANNELS) as pool:
        list(pool.map(lambda channel: open_and_close(host, channel, cycles), range(CHANNELS)))


def churn_under_readers(host: Host, cycles: range) -> None:
    stop = threading.Event()
    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read_held, stop) for _ in range(4)]
        try:
            churn(host, cycles)
        finally:
            stop.set()
        assert all(reader.result() for reader in readers)


def nothing_grows(host: Host) -> None:
    churn(host, range(2 * SETS))
    # Beside the channels' threads are the main one, the one that flushes counts, and perhaps a sanitizer's.
    bare_threads = CHANNELS + 3
    host.await_threads(bare_threads)
    bare_heap, bare_descriptors = int(host.ask("heap")), host.descriptors()

    for slot in range(HELD):
        host.open(slot, slot % HELD_SETS, slot % USERS)
    for image in range(HELD_SETS):
        for name in NAMES[image]:
            check(image, image, name)
    resident = []
    for cycles in range(CYCLES // 4), range(CYCLES // 4, CYCLES):
        churn_under_readers(host, cycles)
        host.await_threads(bare_threads + HELD * THREADS_OF_AN_IDLE_MOUNT)
        resident.append(host.status("VmRSS") // 1024)
        print(f"after {cycles.stop}: {resident[-1]} MiB, {host.status('Threads')} threads, {host.descriptors()} open")
    # A sanitizer has a heap of its own, which it does not reuse at once, and looks for leaks itself.
    assert not bare_heap or resident[1] < resident[0] + 32

    for slot in range(HELD):
        host.ask(f"close {slot}")
    host.await_threads(bare_threads)
    files, sockets = host.descriptors()
    assert files == bare_descriptors[0] and sockets < 200, (files, sockets)
    heap = int(host.ask("heap"))
    print(f"the heap went from {bare_heap} to {heap} bytes")
    assert heap < bare_heap + 64 * 1024
    assert host.descriptors() == bare_descriptors


def revoked_credentials(host: Host) -> None:
    host.open(0, 0, 0)
    host.open(1, 0, 1)
    names = sorted(NAMES[0])
    size = check(0, 0, names[0])
    subprocess.run(["htpasswd", "-D", "logins", "user0"], check=True)
    try:
        check(0, 0, names[20])
        raise AssertionError("user0 still reads")
    except OSError as error:
        assert error.errno == errno.EIO
    assert check(1, 0, names[20])
    assert int(host.ask("close 0")) == size
    for name in names:
        check(1, 0, name)


def main() -> None:
    host = Host()
    try:
        {"nothing_grows": nothing_grows, "revoked_credentials": revoked_credentials}[sys.argv[3]](host)
    finally:
        host.end()


main()
