#!/usr/bin/env python3
"""Has 5,000 password users connect at once to a broker that has just started.

An established pair measures its round trips before and meanwhile. The users' hashes are made
once, and kept in USERS_FILE.

Usage: tools/login_storm.py target/release/topicmesh USERS_FILE
"""

import asyncio
import random
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from spool_figures import packet, text

USERS, DEADLINE_SECONDS = 5000, 300
ACCEPTED, BUSY = 0, 3


def password(user: str) -> str:
    """What this user logs in with."""
    return f"secret of {user}"


def write_users(binary: str, file: Path) -> None:
    """Declares the storm's users and the pair's."""
    tables = []
    for user in ["pair", *(f"user{number}" for number in range(USERS))]:
        hashed = subprocess.check_output([binary, "password"], input=password(user), text=True)
        tables.append(f'[[user]]\nname = "{user}"\npassword_hash = "{hashed.strip()}"\n')
    file.write_text("".join(tables))


def connect(user: str, client_id: str) -> bytes:
    """An MQTT 3.1.1 CONNECT with a clean session and no keep-alive."""
    fields = b"".join(text(field.encode()) for field in (client_id, user, password(user)))
    return packet(0x10, text(b"MQTT") + b"\x04\xc2\0\0" + fields)


def ask(link: socket.socket, question: bytes, answer: bytes) -> None:
    """Sends a packet, if any, and insists on the next one that comes."""
    link.sendall(question)
    if (got := link.recv(len(answer), socket.MSG_WAITALL)) != answer:
        sys.exit(f"expected {answer!r}, got {got!r}")


def establish(port: int, name: str) -> socket.socket:
    """One of the pair, subscribed to its own name."""
    link = socket.create_connection(("127.0.0.1", port), timeout=30)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    ask(link, connect("pair", name), b"\x20\x02\0\0")
    ask(link, packet(0x82, b"\0\1" + text(name.encode()) + b"\0"), b"\x90\x03\0\1\0")
    return link


def round_trip(ping: socket.socket, pong: socket.socket) -> float:
    """Pauses for 10 ms, then gives the milliseconds for a message each way."""
    time.sleep(0.01)
    there, back = (packet(0x30, text(topic) + bytes(64)) for topic in (b"pong", b"ping"))
    began = time.perf_counter()
    ping.sendall(there)
    ask(pong, b"", there)
    pong.sendall(back)
    ask(ping, b"", back)
    return (time.perf_counter() - began) * 1000


async def log_in(port: int, user: str, answers: Counter[str]) -> asyncio.StreamWriter:
    """Tries until it is let in, waiting up to 2, 4, 8 and then 16 s between attempts."""
    longest_pause = 2
    while True:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(connect(user, user))
        try:
            code = (await reader.readexactly(4))[3]
        except (asyncio.IncompleteReadError, ConnectionResetError):
            answers["closed"] += 1
        else:
            if code not in (ACCEPTED, BUSY):
                raise RuntimeError(f"{user} was refused with the code {code}")
            answers["busy" if code == BUSY else "accepted"] += 1
            if code == ACCEPTED:
                return writer
        writer.close()
        await asyncio.sleep(random.uniform(0, longest_pause))
        longest_pause = min(longest_pause * 2, 16)


def storm(port: int) -> str:
    """Connects every user, and keeps each connected until the last is in."""

    async def everybody() -> str:
        answers: Counter[str] = Counter()
        began = time.monotonic()
        logins = asyncio.gather(*(log_in(port, f"user{n}", answers) for n in range(USERS)))
        writers = await asyncio.wait_for(logins, DEADLINE_SECONDS)
        outcome = f"all in after {time.monotonic() - began:.1f} s; answers: {dict(answers)}"
        for writer in writers:
            writer.close()
        return outcome

    return asyncio.run(everybody())


def summary(trips: list[float]) -> str:
    """The percentiles of round trips."""
    trips = sorted(trips)
    median, high = trips[len(trips) // 2], trips[len(trips) * 99 // 100]
    return f"{len(trips)} round trips: median {median:.2f}, p99 {high:.2f}, most {trips[-1]:.1f} ms"


def measure(port: int, broker_id: int) -> None:
    """The second storm meets a broker that remembers the passwords."""
    ping, pong = establish(port, "ping"), establish(port, "pong")
    print("before:", summary([round_trip(ping, pong) for _ in range(300)]), flush=True)
    for name in ("first storm", "second storm"):
        with ProcessPoolExecutor(1) as pool:
            outcome, trips = pool.submit(storm, port), [round_trip(ping, pong)]
            while not outcome.done():
                trips.append(round_trip(ping, pong))
        print(f"{name}: {outcome.result()}\n  {summary(trips)}", flush=True)
    status = Path(f"/proc/{broker_id}/status").read_text()
    print("peak resident memory:", int(status.split("VmHWM:")[1].split()[0]) >> 10, "MiB")


def main(binary: str, users: Path) -> None:
    """Runs a broker on loopback for as long as the measuring takes."""
    if not users.exists():
        write_users(binary, users)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as work, Path(work, "log").open("w") as log:
        serve = [binary, "serve", "--config", str(users), "--data-dir", f"{work}/data"]
        listeners = ["--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        with subprocess.Popen(serve + listeners, stderr=log) as broker:
            try:
                while not (found := re.search(r"MQTT on .*:(\d+)\n", Path(log.name).read_text())):
                    if broker.poll() is not None:
                        sys.exit(Path(log.name).read_text())
                    time.sleep(0.05)
                measure(int(found[1]), broker.pid)
            finally:
                broker.terminate()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
