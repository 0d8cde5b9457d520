"""A broker on free loopback ports, and the processes that are run beside it."""

import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "open sesame"
PROTOCOLS = {"MQTT", "HTTP", "AMQP", "AMQPS"}
LISTENING = re.compile(r"listening for (\w+) on 127\.0\.0\.1:(\d+)\n")
CONFIG = """
[node]
allow_anonymous = true

[tls]
certificate = "tls/server.pem"
key = "tls/server.key"
client_ca = "tls/ca.pem"

[[user]]
name = "ann"
password_env = "ANN_PASSWORD"
certificate = true
acl = "own"

[[acl]]
name = "own"
publish.exceptions = ["$client-username/>"]
subscribe.exceptions = ["$client-username/>"]
"""

Word = str | bytes | Path
Process = subprocess.Popen[bytes]
NUMBERS = itertools.count()


def unique() -> str:
    return f"check{next(NUMBERS)}"


def run(*words: Word, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    done = subprocess.run(words, input=stdin, cwd=cwd, capture_output=True, check=False)
    assert done.returncode == 0, f"{words[0]!r} failed: {(done.stderr + done.stdout)[:500]!r}"
    return done.stdout


@contextmanager
def running(*words: Word) -> Iterator[Process]:
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def line_of(process: Process) -> bytes:
    assert process.stdout
    line = process.stdout.readline()
    assert line, f"{process.args!r} has ended"
    return line.rstrip(b"\r\n")


def eventually(condition: Callable[[], bool]) -> None:
    """The caller's deadline ends a wait that is in vain."""
    while not condition():
        time.sleep(0.02)


class Broker:
    def __init__(self, binary: Path, directory: Path) -> None:
        self.binary = binary
        self.directory = directory
        self.log = directory / "broker.log"
        self.ports: dict[str, str] = {}

    def command(self, *words: str) -> bytes:
        return run(self.binary, *words, cwd=self.directory)

    def administer(self, *words: str) -> bytes:
        return self.command(*words, "--server", f"http://127.0.0.1:{self.ports['HTTP']}")

    def queue(self, *options: str) -> str:
        """Creates a queue that anybody may consume, and returns its name."""
        name = unique()
        self.administer("queue", "create", name, "--permission", "consume", *options)
        return name

    def await_stored(self, queue: str, *payloads: str) -> None:
        """Waits until the queue holds just these, since an outcome has no answer to await."""

        def holds() -> bool:
            lines = self.administer("queue", "browse", queue, "--json").splitlines()
            return tuple(json.loads(line).get("payload") for line in lines) == payloads

        eventually(holds)


@contextmanager
def serving(binary: Path) -> Iterator[Broker]:
    with tempfile.TemporaryDirectory() as directory:
        broker = Broker(binary.resolve(), Path(directory))
        for arguments in (["ca"], ["server"], ["client", "ann"]):
            broker.command("cert", *arguments)
        (broker.directory / "broker.toml").write_text(CONFIG)
        listeners = [f"--{protocol.lower()}=127.0.0.1:0" for protocol in PROTOCOLS]
        with broker.log.open("wb") as log:
            process = subprocess.Popen(
                [broker.binary, "serve", "--config=broker.toml", "--log-level=info", *listeners],
                cwd=directory,
                env={**os.environ, "ANN_PASSWORD": PASSWORD},
                stderr=log,
            )

        def listens() -> bool:
            assert process.poll() is None, f"the broker has ended: {broker.log.read_text()}"
            broker.ports = dict(LISTENING.findall(broker.log.read_text()))
            return PROTOCOLS <= broker.ports.keys()

        try:
            eventually(listens)
            yield broker
        finally:
            process.kill()
            process.wait()
