"""Mosquitto's command-line clients, in MQTT 5."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from broker import Process, Word, line_of, run, running, unique
from letter import QUEUE, Client, Letter, Receive, Value

PRIORITY = "topicmesh-priority"
LABEL = "topicmesh-label"
PREFIXES = {QUEUE: "$queue/", "#P2P/": "$P2P/"}
# JSON has the properties, but cuts a payload short at a zero byte.
FORMAT = r"letter %x %j"


class Mosquitto(Client):
    name = "mosquitto"

    def sent(self, letter: Letter) -> Letter:
        """MQTT's properties are text, without control characters."""
        return letter.with_values(lambda it: Value(it.text.translate({10: "%0A", 13: "%0D"})))

    seen = sent

    def command(self, client: str, qos: int = 1) -> list[Word]:
        server = ["-h", "127.0.0.1", "-p", self.broker.ports["MQTT"], "--nodelay"]
        return ["stdbuf", "-oL", f"mosquitto_{client}", *server, "-V", "5", "-q", str(qos)]

    def send(self, letter: Letter) -> None:
        command = self.command("pub", qos=0 if letter.is_direct else 1)
        body = "-s" if letter.payload else "-n"
        run(*command, *options_of(letter), body, stdin=letter.payload)

    @contextmanager
    def listen(self, source: str) -> Iterator[Receive]:
        with running(*self.command("sub"), "-d", "-F", FORMAT, "-t", spelled(source)) as process:
            granted = after(b"Subscribed", process)
            assert granted.endswith(b": 1"), f"the subscription is refused: {granted!r}"
            yield lambda: receive(process)

    @contextmanager
    def ask(self, request: Letter) -> Iterator[Receive]:
        # An inbox lasts as long as its session, so a stored one takes it from process to process.
        session = ["-c", "-i", unique(), "-x", "60"]
        inbox = run(*self.command("sub"), *session, "-t", "$SYS/client/reply-to", "-C", "1", "-N")
        words = [*session, *options_of(request), "-e", inbox, "-m", request.payload]
        with running(*self.command("rr"), "-F", FORMAT, *words) as process:
            yield lambda: receive(process)


def spelled(topic: str) -> str:
    for native, alias in PREFIXES.items():
        if topic.startswith(native):
            return alias + topic.removeprefix(native)
    return topic


def native_of(topic: str) -> str:
    for native, alias in PREFIXES.items():
        if topic.startswith(alias):
            return native + topic.removeprefix(alias)
    return topic


def options_of(letter: Letter) -> list[Word]:
    standard: dict[str, Word | None] = {
        "payload-format-indicator": "1" if letter.is_text else None,
        "content-type": letter.content_type,
        "correlation-data": letter.correlation_id,
        "response-topic": letter.reply_to and spelled(letter.reply_to),
        "message-expiry-interval": str(letter.ttl) if letter.ttl else None,
    }
    own = {name: value.text for name, value in letter.properties.items()}
    if letter.priority != Letter.priority:
        own[PRIORITY] = str(letter.priority)
    if letter.message_id:
        own[LABEL] = letter.message_id
    words: list[Word] = ["-t", spelled(letter.topic)]
    for name, value in standard.items():
        words += ["-D", "publish", name, value] if value else []
    for name, value in own.items():
        words += ["-D", "publish", "user-property", name, value]
    return words


def after(start: bytes, process: Process) -> bytes:
    """The rest of the next line that starts so."""
    while not (line := line_of(process)).startswith(start):
        pass
    return line.removeprefix(start)


def receive(process: Process) -> Letter:
    payload, line = after(b"letter ", process).split(b" ", 1)
    message = json.loads(line.decode(errors="surrogateescape"))
    got = message.get("properties", {})
    own = got.get("user-properties", {})
    letter = Letter(
        topic=native_of(message["topic"]),
        payload=bytes.fromhex(payload.decode()),
        is_text=got.get("payload-format-indicator") == 1,
        content_type=got.get("content-type"),
        message_id=own.pop(LABEL, None),
        correlation_id=got.get("correlation-data", "").encode(errors="surrogateescape") or None,
        reply_to=got.get("response-topic") and native_of(got["response-topic"]),
        ttl=got.get("message-expiry-interval"),
        priority=int(own.pop(PRIORITY, Letter.priority)),
    )
    return replace(letter, properties={name: Value(text) for name, text in own.items()})
