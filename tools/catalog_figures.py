#!/usr/bin/env python3
"""Measures what a catalog costs: the broker's CPU time for each message from one client to another.

Usage: tools/catalog_figures.py target/release/topicmesh
"""

import json
import socket
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from spool_figures import MIB, Broker, packet, read, text

ROUNDS, BYTES_EACH_ROUND, BATCH_BYTES = 5, 400 * MIB, MIB // 2
CATALOG = """
[[domain]]
name = "orders"
owner = "shop"
prefix = "orders"

[[event]]
name = "placed"
domain = "orders"
topic = "orders/{group}/placed/v1/{area}/{order}"
levels.group.values = ["beer", "scotch"]
levels.area.pattern = "[a-z]+"
levels.order.type = "integer"
"""
LINE = {
    "type": "object",
    "required": ["product", "crates"],
    "properties": {"product": {"type": "string"}, "crates": {"type": "integer", "minimum": 1}},
}
ORDER = {
    "type": "object",
    "required": ["customer", "lines"],
    "properties": {"customer": {"type": "string"}, "lines": {"type": "array", "items": LINE}},
}
CHECKED = f"{CATALOG}schema_content = '{json.dumps(ORDER)}'"
BY_TOPIC = b"orders/beer/placed/v1/ottawa/%d"
BY_NAME = b"$event/placed?group=beer&area=ottawa&order=%d"


class Case(NamedTuple):
    """A catalog, and how its clients publish and subscribe."""

    catalog: str
    topic: bytes = BY_TOPIC
    subscription: bytes = b"orders/+/placed/v1/ottawa/#"
    lines: int = 2


CASES = {
    "no catalog": Case(""),
    "topics checked": Case(CATALOG),
    "published by name": Case(CATALOG, BY_NAME),
    "subscribed by name": Case(CATALOG, subscription=b"$event/placed?area=ottawa"),
    "both by name": Case(CATALOG, BY_NAME, b"$event/placed?area=ottawa"),
    "payloads checked": Case(CHECKED),
    "large, no catalog": Case("", lines=300),
    "large, payloads checked": Case(CHECKED, lines=300),
}


def order(lines: int) -> bytes:
    """A valid payload."""
    items = [{"product": f"product{line}", "crates": line + 1} for line in range(lines)]
    return json.dumps({"customer": "cust1234", "lines": items}).encode()


def connect(broker: Broker) -> socket.socket:
    """An MQTT 5 client."""
    client = socket.create_connection(("127.0.0.1", broker.port), timeout=60)
    client.sendall(packet(0x10, text(b"MQTT") + b"\5\2\0\0\0" + text(b"")))
    client.recv(1024)
    return client


def cpu_nanoseconds(broker: Broker) -> int:
    """How long all of its threads have run."""
    threads = Path(f"/proc/{broker.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads)


def measure(broker: Broker, case: Case) -> float:
    """The median nanoseconds for each message. Every byte of a batch arrives before the next goes."""
    payload = order(case.lines)
    count = BATCH_BYTES // len(payload)
    numbers = range(100_000, 100_000 + count)
    messages = [packet(0x30, text(case.topic % number) + b"\0" + payload) for number in numbers]
    batch, batches, costs = b"".join(messages), BYTES_EACH_ROUND // BATCH_BYTES, []
    with connect(broker) as publisher, connect(broker) as subscriber:
        subscriber.sendall(packet(0x82, b"\0\1\0" + text(case.subscription) + b"\0"))
        read(subscriber, 6)
        publisher.sendall(messages[0])
        delivered = len(subscriber.recv(MIB))
        for _ in range(ROUNDS):
            before = cpu_nanoseconds(broker)
            for _ in range(batches):
                publisher.sendall(batch)
                read(subscriber, delivered * count)
            costs.append((cpu_nanoseconds(broker) - before) / (batches * count))
    return statistics.median(costs)


def main(binary: str) -> None:
    """Prints a line for each case."""
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "broker.toml").write_text(case.catalog)
            broker = Broker(str(Path(binary).resolve()), Path(folder))
            try:
                print(f"{name}, {len(order(case.lines))} B: {measure(broker, case):.0f} ns")
            finally:
                broker.kill()


if __name__ == "__main__":
    main(sys.argv[1])
