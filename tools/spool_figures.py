#!/usr/bin/env python3
"""Measures a broker's storage: backlogs, fan-out, idle sessions, last values and replay.

Usage: tools/spool_figures.py target/release/topicmesh [backlog|fanout|stuck|sessions|cache|replay]...
"""

import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

TOPIC, PAYLOAD = b"orders/beer/placed", bytes(512)
BATCH, MIB = 2000, 1 << 20


def text(value: bytes) -> bytes:
    """An MQTT string."""
    return struct.pack(">H", len(value)) + value


def packet(first_byte: int, body: bytes) -> bytes:
    """An MQTT packet of under 16 KiB."""
    high, low = divmod(len(body), 128)
    return bytes([first_byte, low | 128, high] if high else [first_byte, low]) + body


def publish(number: int) -> bytes:
    """A PUBLISH at QoS 1."""
    return packet(0x32, text(TOPIC) + struct.pack(">H", number) + PAYLOAD)


class Broker:
    """A broker process on loopback with its own data directory."""

    def __init__(self, binary: str, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.start()

    def start(self) -> None:
        """Returns once it listens."""
        ports = ["--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        command = [self.binary, "serve", "--config", "broker.toml", *ports]
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=output, stdout=output)
        while not (found := re.search(r"MQTT on 127.0.0.1:(\d+)", log.read_text())):
            if self.process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.01)
        self.port = int(found[1])

    def kill(self) -> None:
        """Ends it without warning."""
        self.process.kill()
        self.process.wait()

    def figure(self, file: str, name: str) -> int:
        """A number from the process's /proc directory."""
        lines = Path(f"/proc/{self.process.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(name))

    def peak_mib(self) -> int:
        """The most resident memory that it has had."""
        return self.figure("status", "VmHWM") >> 10

    def connect(self, name: bytes = b"", subscription: bytes = b"") -> socket.socket:
        """An MQTT 3.1.1 client, whose session is stored if it has a name."""
        client = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        client.sendall(
            packet(0x10, text(b"MQTT") + bytes([4, 0 if name else 2, 0, 0]) + text(name))
        )
        if subscription:
            client.sendall(packet(0x82, b"\0\1" + text(subscription) + b"\1"))
        read(client, 9 if subscription else 4)
        return client

    def fill(self, count: int) -> float:
        """Publishes on one topic, and returns the rate."""
        batches = [b"".join(map(publish, range(at, at + BATCH))) for at in (1, BATCH + 1)]
        return self.send(lambda number: batches[number % 2], count)

    def send(self, batch: Callable[[int], bytes], count: int) -> float:
        """Publishes with two batches in flight, and returns the rate."""
        with self.connect() as client:
            started = time.monotonic()
            for number in range(count // BATCH):
                client.sendall(batch(number))
                read(client, 4 * BATCH if number else 0)
            read(client, 4 * BATCH)
        return count / (time.monotonic() - started)

    def drain(self, queue: bytes, count: int) -> float:
        """Consumes and acknowledges, and returns the rate."""
        size, identifier = len(publish(1)), len(publish(1)) - len(PAYLOAD) - 2
        started, left, buffer, held = time.monotonic(), count, bytearray(4 * MIB), 0
        with self.connect(subscription=b"$queue/" + queue) as client:
            while left > 0:
                held += client.recv_into(memoryview(buffer)[held:]) or sys.exit("disconnected")
                whole, rest = divmod(held, size)
                acks = bytearray(b"\x40\2\0\0" * whole)
                for byte in (0, 1):
                    acks[2 + byte :: 4] = buffer[identifier + byte : whole * size : size]
                client.sendall(acks)
                buffer[:rest], held, left = buffer[held - rest : held], rest, left - whole
        return count / (time.monotonic() - started)

    def catch_up(self, topics: bytes, since: bytes = b"") -> float:
        """Reads a snapshot, or a replay since some point, and returns the seconds that it took."""
        end, buffer, tail = b"$SYS/client/caught-up", bytearray(MIB), b""
        replay = b"\x26" + text(b"topicmesh-replay") + text(since) if since else b""
        filters = bytes([len(replay)]) + replay + text(end) + b"\0" + text(topics) + b"\0"
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as client:
            started = time.monotonic()
            client.sendall(packet(0x10, text(b"MQTT") + b"\5\2\0\0\0" + text(b"")))
            client.sendall(packet(0x82, b"\0\1" + filters))
            while end not in tail:
                count = client.recv_into(buffer) or sys.exit("disconnected")
                tail = tail[-200:] + buffer[max(count - 200, 0) : count]
            return time.monotonic() - started

    @contextmanager
    def beside_direct_traffic(self) -> Iterator[None]:
        """Sends a direct message round every millisecond, and then prints how long that took."""
        trips, stop, message = [], threading.Event(), packet(0x30, text(b"ping"))

        def run(client: socket.socket) -> None:
            while not stop.wait(0.001):
                started = time.monotonic()
                client.sendall(message)
                read(client, len(message))
                trips.append((time.monotonic() - started) * 1000)

        with self.connect(subscription=b"ping") as client:
            thread = threading.Thread(target=run, args=[client])
            thread.start()
            yield
            stop.set()
            thread.join()
        trips.sort()
        print(
            f"direct round trips: median {trips[len(trips) // 2]:.2f} ms, most {trips[-1]:.1f} ms"
        )


def read(client: socket.socket, count: int) -> None:
    """Waits for so many bytes."""
    while count:
        count -= len(client.recv(count)) or sys.exit("disconnected")


@contextmanager
def running(binary: str, queues: int, extra: str = "") -> Iterator[Broker]:
    """A broker whose queues q0, q1 and so on all attract the topic."""
    settings = 'subscriptions = ["orders/>"]\nmax_size = "20 GiB"\n'
    tables = "".join(f'[[queue]]\nname = "q{number}"\n{settings}' for number in range(queues))
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "broker.toml").write_text(tables + extra)
        broker = Broker(binary, Path(name))
        try:
            yield broker
        finally:
            broker.kill()


def backlog(binary: str) -> None:
    """Ten million messages go in, survive a kill, and come out."""
    count = 10_000_000
    with running(binary, 1) as broker:
        print(f"fill: {broker.fill(count):,.0f}/s, peak {broker.peak_mib()} MiB")
        broker.kill()
        started = time.monotonic()
        broker.start()
        print(f"restart after a kill: {time.monotonic() - started:.2f} s")
        print(f"drain: {broker.drain(b'q0', count):,.0f}/s, peak {broker.peak_mib()} MiB")


def fanout(binary: str) -> None:
    """The bytes written for one queue and for a hundred."""
    written = {}
    for queues in (1, 100):
        with running(binary, queues) as broker:
            rate = broker.fill(1_000_000)
            written[queues] = broker.figure("io", "wchar")
            print(f"{queues} queues: {written[queues] / MIB:,.0f} MiB written, {rate:,.0f}/s")
    print(f"ratio: {written[100] / written[1]:.3f}")


def stuck(binary: str) -> None:
    """One message stays while two gigabytes pass."""
    held = '[[queue]]\nname = "held"\nsubscriptions = ["orders/>"]\nmax_messages = 1\n'
    with running(binary, 1, held + 'on_full = "discard"\n') as broker:
        for _ in range(20):
            broker.fill(200_000)
            broker.drain(b"q0", 200_000)
        time.sleep(5)
        sizes = [file.stat().st_size // MIB for file in broker.folder.glob("topicmesh-data/*.log")]
        print(f"segments left, in MiB: {sizes}")


def sessions(binary: str) -> None:
    """The rate of one queue, without and with 100,000 sessions that attract nothing."""
    for count in (0, 100_000):
        with running(binary, 1) as broker:
            for number in range(count):
                broker.connect(b"device%d" % number, b"devices/%d/#" % number).close()
            rates = [(broker.fill(1_000_000), broker.drain(b"q0", 1_000_000)) for _ in range(3)]
            fill, drain = (sorted(rate)[1] for rate in zip(*rates, strict=True))
            memory = f"peak {broker.peak_mib()} MiB"
            print(f"{count} sessions: fill {fill:,.0f}/s, drain {drain:,.0f}/s, {memory}")


def trades(number: int) -> bytes:
    """A batch of 256 B values, each with a UUID of its own, over 10 venues of 100 books."""
    first, payload = number * BATCH, bytes(256)
    topics = (
        f"Trade/venue{n % 10}/book{n // 10 % 100}/{uuid4()}" for n in range(first, first + BATCH)
    )
    ids = (struct.pack(">H", 1 + n % (2 * BATCH)) for n in range(first, first + BATCH))
    return b"".join(
        packet(0x32, text(t.encode()) + i + payload) for t, i in zip(topics, ids, strict=True)
    )


def cache(binary: str) -> None:
    """Five million last values, read in part and whole."""
    count = 5_000_000
    with running(binary, 0, '[[cache]]\ntopics = ["Trade/>"]\n') as broker:
        broker.send(trades, count)
        print(f"filled: peak {broker.peak_mib()} MiB")
        broker.kill()
        started = time.monotonic()
        broker.start()
        print(f"restart after a kill: {time.monotonic() - started:.2f} s")
        for topics in (b"Trade/venue3/book7/abc*", b"Trade/venue3/book7/>", b"Trade/*/book7/>"):
            print(f"{topics.decode()}: {broker.catch_up(b'$native/' + topics) * 1000:.1f} ms")
        with broker.beside_direct_traffic():
            print(
                f"all: {count / broker.catch_up(b'Trade/#'):,.0f}/s, peak {broker.peak_mib()} MiB"
            )


def replay(binary: str) -> None:
    """Four million messages are recorded and replayed."""
    count = 4_000_000
    with running(binary, 0, '[[replay]]\ntopics = ["orders/>"]\n') as broker:
        print(f"record: {broker.fill(count):,.0f}/s")
        with broker.beside_direct_traffic():
            print(f"replay: {count / broker.catch_up(b'orders/#', b'start'):,.0f}/s")


if __name__ == "__main__":
    everything: list[Callable[[str], None]] = [backlog, fanout, stuck, sessions, cache, replay]
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for measure in everything:
        if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
            measure(str(Path(sys.argv[1]).resolve()))
