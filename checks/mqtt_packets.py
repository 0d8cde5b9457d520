#!/usr/bin/env python3
"""Replays Eclipse Mosquitto's packet tables against a broker that this script starts.

A case sends packets, expects others, and ends with the connection either closed or still
answering pings. The cases in mqtt_packets_exceptions.toml count as skipped, and must still
get the answer listed there, so that the list can neither go stale nor hide a new fault.
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EXCEPTIONS = Path(__file__).with_name("mqtt_packets_exceptions.toml")
CONFIG = "[limits]\nmax_topic_aliases = 10\n"
LISTENING = re.compile(r"listening for MQTT on 127\.0\.0\.1:(\d+)")
RETAINED = re.compile(r"3[135] r\d+ (s\d+ '[^']+')")
START_SECONDS = 20
ANSWER_SECONDS = 3
RUN_SECONDS = 120

CONNACK, PUBACK, PUBREC, PUBREL, PUBCOMP = 0x20, 0x40, 0x50, 0x62, 0x70
SUBACK, UNSUBACK, DISCONNECT = 0x90, 0xB0, 0xE0
MALFORMED_PACKET, PROTOCOL_ERROR = 0x81, 0x82
INTEGER_BYTES = {"i": 1, "H": 2, "k": 2, "m": 2, "s": 2, "L": 4}

Key = tuple[str, str]
"""A case's group and name."""


@dataclass
class Mismatch(Exception):
    """The broker did something other than what the table says."""

    expected: str
    answer: str

    def __str__(self) -> str:
        return f"expected {self.expected}, got {self.answer}"


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    level: int
    connects: bool
    closes: bool
    steps: list[dict[str, Any]]


def read_cases(tables: Path) -> Iterator[Case]:
    """A name that repeats within its group gets ` #2`, ` #3` and so on."""
    seen: Counter[Key] = Counter()
    for path in sorted(tables.glob("*.json")):
        for group in json.loads(path.read_text(encoding="utf-8")):
            for test in [] if group.get("disable") else group["tests"]:
                keys = group | test
                title, name = " ".join(keys["group"].split()), keys["name"].strip()
                seen[title, name] += 1
                count = seen[title, name]
                yield Case(
                    group=title,
                    name=name if count == 1 else f"{name} #{count}",
                    level=keys.get("ver", 4),
                    connects=keys.get("connect", True),
                    closes=keys.get("expect_disconnect", True),
                    steps=keys["msgs"],
                )


def read_exceptions() -> dict[Key, list[str]]:
    """For each listed case, the answers that may stand in for the table's."""
    return {
        (group, name): entry["answers"]
        for entry in tomllib.loads(EXCEPTIONS.read_text(encoding="utf-8"))["exception"]
        for group, names in entry["cases"].items()
        for name in names
    }


def assemble(payload: str) -> bytes:
    """The bytes of a payload in the tables' notation."""
    return b"".join(map(assemble_word, re.findall(r"'[^']*'|\S+", payload)))


def assemble_word(word: str) -> bytes:
    kind, rest = word[0], word[1:]
    if kind == "'":
        return rest[:-1].encode()
    if kind in "rv":
        return varint(int(rest))
    if kind in INTEGER_BYTES:
        return int(rest).to_bytes(INTEGER_BYTES[kind], "big")
    return bytes.fromhex(word)


def varint(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def split_varint(data: bytes) -> tuple[int, bytes]:
    """The variable-length integer that `data` starts with, and what follows it."""
    if data[0] < 0x80:
        return data[0], data[1:]
    high, rest = split_varint(data[1:])
    return high << 7 | data[0] & 0x7F, rest


def essence(packet: bytes, level: int) -> bytes:
    """What is binding in a packet.

    That leaves out its length, the properties of a CONNACK, DISCONNECT or acknowledgement,
    whether a reason code of 0 is written, and the choice between 0x81 and 0x82.
    """
    kind, (_, body) = packet[0], split_varint(packet[1:])
    if kind in (SUBACK, UNSUBACK) and level == 5:
        length, rest = split_varint(body[2:])
        return bytes([kind]) + body[:2] + rest[length:]
    offsets = {DISCONNECT: 0, CONNACK: 1}
    if level == 5:
        offsets |= dict.fromkeys((PUBACK, PUBREC, PUBREL, PUBCOMP), 2)
    if (offset := offsets.get(kind)) is None:
        return bytes([kind]) + body
    reason = body[offset] if len(body) > offset else 0
    reason = PROTOCOL_ERROR if reason == MALFORMED_PACKET else reason
    return bytes([kind, *body[:offset], reason])


class Client:
    """One connection, which speaks in the tables' notation."""

    def __init__(self, connection: socket.socket, level: int) -> None:
        self.connection = connection
        self.level = level

    def connect(self, client_id: str) -> None:
        properties = "v0" if self.level == 5 else ""
        protocol = "s6 'MQIsdp'" if self.level == 3 else "s4 'MQTT'"
        header = f"{protocol} i{self.level} 02 k60 {properties}"
        self.send_framed(0x10, f"{header} s{len(client_id)} '{client_id}'")
        self.expect("20 r2 00 00")

    def publish(self, topic: str, qos: int, payload: str) -> None:
        """Publishes over MQTT 3.1.1, and completes the exchange that `qos` asks for."""
        packet_id = "m1" if qos else ""
        body = f"s{len(topic.encode())} '{topic}' {packet_id} '{payload}'"
        self.send_framed(0x30 | qos << 1, body)
        if qos == 1:
            self.expect("40 r2 m1")
        if qos == 2:
            self.expect("50 r2 m1")
            self.send("62 r2 m1")
            self.expect("70 r2 m1")

    def send_framed(self, first_byte: int, body: str) -> None:
        self.send(f"i{first_byte} r{len(assemble(body))} {body}")

    def send(self, payload: str) -> None:
        self.connection.sendall(assemble(payload))

    def expect(self, payload: str) -> None:
        """An empty payload expects the connection to close."""
        expected, answer = (
            self.describe(assemble(payload)),
            self.describe(self.receive()),
        )
        if answer != expected:
            raise Mismatch(expected, answer)

    def describe(self, packet: bytes) -> str:
        return essence(packet, self.level).hex(" ") if packet else "a close"

    def receive(self) -> bytes:
        """The next packet, or nothing if the broker has closed the connection."""
        try:
            packet = self.connection.recv(1)
        except ConnectionResetError:
            return b""
        if not packet:
            return b""
        packet += self.read(1)
        while packet[-1] & 0x80:
            packet += self.read(1)
        return packet + self.read(split_varint(packet[1:])[0])

    def read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self.connection.recv(count - len(data))):
                raise Mismatch("a whole packet", "a close")
            data += more
        return data


@contextmanager
def dial(port: int, level: int) -> Iterator[Client]:
    with socket.create_connection(("127.0.0.1", port), ANSWER_SECONDS) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Client(connection, level)


def replay(case: Case, port: int) -> None:
    with dial(port, case.level) as client:
        if case.connects:
            client.connect("replay")
        for step in case.steps:
            if step["type"] == "send":
                client.send(step["payload"])
            elif step["type"] == "recv":
                client.expect(step["payload"])
            else:
                with dial(port, 4) as publisher:
                    publisher.connect("publisher")
                    publisher.publish(step["topic"], step["qos"], step["payload"])
        if case.closes:
            client.expect("")
        else:
            client.send("C0 r0")
            client.expect("D0 r0")


def delete_retained(case: Case, port: int) -> None:
    """Removes what a case that was cut short has left for later ones to find."""
    for step in case.steps:
        if step["type"] == "send" and (found := RETAINED.match(step["payload"])):
            with dial(port, 4) as client:
                client.connect("cleaner")
                client.send_framed(0x33, f"{found[1]} m1")
                client.expect("40 r2 m1")


def mismatches(cases: Iterable[Case], port: int) -> Iterator[tuple[Key, Mismatch]]:
    """The cases from which the broker departs, and how.

    They run one at a time, because they share topics and client identifiers.
    """
    deadline = time.monotonic() + RUN_SECONDS
    for case in cases:
        if time.monotonic() > deadline:
            sys.exit(f"gave up after {RUN_SECONDS} s, before {case.group}: {case.name}")
        try:
            replay(case, port)
        except Mismatch as mismatch:
            delete_retained(case, port)
            yield (case.group, case.name), mismatch
        except OSError as error:
            answer = "silence" if isinstance(error, TimeoutError) else str(error)
            yield (case.group, case.name), Mismatch("an answer", answer)


@contextmanager
def serve(binary: Path) -> Iterator[int]:
    """Runs a broker on loopback and yields its MQTT port. It must survive every case."""
    with tempfile.TemporaryDirectory() as name:
        config, log, data = (
            Path(name, part) for part in ("config.toml", "log", "data")
        )
        config.write_text(CONFIG)
        command = [
            str(binary),
            "serve",
            "--config",
            str(config),
            "--data-dir",
            str(data),
        ]
        command += ["--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        with (
            log.open("wb") as stderr,
            subprocess.Popen(command, stderr=stderr) as broker,
        ):
            try:
                yield wait_for_port(broker, log)
                if broker.poll() is not None:
                    sys.exit(f"the broker stopped:\n{log.read_text()[-2000:]}")
            finally:
                broker.kill()


def wait_for_port(broker: subprocess.Popen[bytes], log: Path) -> int:
    deadline = time.monotonic() + START_SECONDS
    while broker.poll() is None and time.monotonic() < deadline:
        if found := LISTENING.search(log.read_text().rpartition("\n")[0]):
            return int(found[1])
        time.sleep(0.02)
    sys.exit(f"the broker logged no MQTT address:\n{log.read_text()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", type=Path, help="the topicmesh binary")
    parser.add_argument("tables", type=Path, help="the directory of JSON tables")
    arguments = parser.parse_args()
    if not arguments.broker.is_file():
        parser.error(f"{arguments.broker} does not exist; build it with `cargo build`")
    cases = {(case.group, case.name): case for case in read_cases(arguments.tables)}
    if not cases:
        parser.error(f"{arguments.tables} holds no tables")
    exceptions = read_exceptions()

    with serve(arguments.broker.resolve()) as port:
        differing = dict(mismatches(cases.values(), port))

    failures = {
        key: str(mismatch)
        for key, mismatch in differing.items()
        if mismatch.answer not in exceptions.get(key, [])
    }
    for key in sorted(exceptions.keys() - differing.keys()):
        state = "passes" if key in cases else "does not exist"
        failures[key] = f"it {state}; remove it from {EXCEPTIONS.name}"
    for (group, name), text in failures.items():
        print(f"FAILED {group}: {name}: {text}")
    passed = len(cases.keys() - differing.keys() - exceptions.keys())
    skipped = len(differing.keys() - failures.keys())
    print(f"{passed} passed, {len(failures)} failed, {skipped} skipped")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
