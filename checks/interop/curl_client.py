"""curl, with a message in headers and as JSON."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from email.parser import BytesHeaderParser
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes

from broker import Word, line_of, run, running
from letter import QUEUE, Client, Letter, Receive, Value

USER_PROPERTY = "Solace-User-Property-"


class Curl(Client):
    def command(self, path: str) -> list[Word]:
        url = f"http://127.0.0.1:{self.broker.ports['HTTP']}{path}"
        return ["curl", "-sSN", "--fail-with-body", "--noproxy", "*", url]

    def post(self, path: str, body: bytes, *options: Word) -> bytes:
        return run(*self.command(path), "--data-binary", "@-", *options, stdin=body)

    def seen(self, letter: Letter) -> Letter:
        return replace(letter, is_text="payload" in as_json("payload", letter.payload))


class CurlHeaders(Curl):
    """Posts as Solace's REST clients do, and reads event streams."""

    name = "curl"
    reads_queues = False

    def sent(self, letter: Letter) -> Letter:
        if letter.is_text and not letter.content_type:
            return replace(letter, content_type="text/plain")
        return letter

    def send(self, letter: Letter) -> None:
        self.post(path_of(letter.topic), letter.payload, *headers_of(letter))

    @contextmanager
    def listen(self, source: str) -> Iterator[Receive]:
        with running(*self.command(f"/subscribe?filter={quote(source)}")) as process:
            assert (first := line_of(process)) == b": subscribed", first

            def receive() -> Letter:
                while True:
                    lines = iter(lambda: line_of(process), b"")
                    event = dict(line.split(b": ", 1) for line in lines)
                    if b"data" in event and b"event" not in event:
                        return from_json(json.loads(event[b"data"]))

            yield receive

    @contextmanager
    def ask(self, request: Letter) -> Iterator[Receive]:
        options = ["-i", "-H", "Solace-Reply-Wait-Time-In-ms: 10000", *headers_of(request)]
        command = self.command(path_of(request.topic))
        with running(*command, *options, "--data-raw", request.payload) as process:
            yield lambda: self.seen(from_response(process.communicate()[0]))


class CurlJson(Curl):
    """Publishes in batches, and pulls from queues."""

    name = "curl's JSON"
    reads_topics = False
    asks = False

    def send(self, letter: Letter) -> None:
        line = {
            "topic": letter.topic,
            "delivery_mode": mode_of(letter),
            "content_type": letter.content_type,
            "properties": [[name, *value] for name, value in letter.properties.items()],
            "message_id": letter.message_id,
            "reply_to": letter.reply_to,
            "ttl_ms": letter.ttl and letter.ttl * 1000,
            "priority": letter.priority,
            **as_json("payload", letter.payload, letter.is_text),
            **(as_json("correlation_id", letter.correlation_id) if letter.correlation_id else {}),
        }
        self.post("/publish", json.dumps(line).encode(), "-H", "Content-Type: application/x-ndjson")

    @contextmanager
    def listen(self, source: str) -> Iterator[Receive]:
        def receive() -> Letter:
            line = json.loads(self.post(f"/pull?queue={source.removeprefix(QUEUE)}&wait=10s", b""))
            verdict = json.dumps({"accept": [line["receipt"]]}).encode()
            settled = json.loads(
                self.post("/settle", verdict, "-H", "Content-Type: application/json")
            )
            assert settled["settled"] == 1, settled
            return from_json(line)

        yield receive


def mode_of(letter: Letter) -> str:
    return "direct" if letter.is_direct else "persistent"


def path_of(topic: str) -> str:
    if topic.startswith(QUEUE):
        return "/QUEUE/" + quote(topic.removeprefix(QUEUE))
    return "/TOPIC/" + quote(topic)


def topic_at(path: str) -> str:
    return unquote(path).replace("/QUEUE/", QUEUE, 1).removeprefix("/TOPIC/")


def headers_of(letter: Letter) -> list[str]:
    optional = {
        "Solace-Delivery-Mode": mode_of(letter),
        "Solace-Message-ID": letter.message_id and quote(letter.message_id),
        "Solace-Correlation-ID": letter.correlation_id and quote(letter.correlation_id),
        "Solace-Reply-To-Destination": letter.reply_to and path_of(letter.reply_to),
        "Solace-Time-To-Live-In-ms": letter.ttl and letter.ttl * 1000,
        "Topicmesh-Priority": str(letter.priority),
    }
    # To curl, "Name:" removes a header and "Name;" sends an empty one.
    headers = [f"Content-Type: {letter.content_type or ''}"]
    headers += [f"{name}: {value!s}" for name, value in optional.items() if value]
    for name, (text, kind) in letter.properties.items():
        value = quote(text) + ("" if kind == "string" else f"; type={kind}")
        headers.append(USER_PROPERTY + quote(name, safe="") + (f": {value}" if value else ";"))
    return [word for header in headers for word in ("-H", header)]


def from_response(response: bytes) -> Letter:
    status, rest = response.split(b"\r\n", 1)
    assert status.split()[1] == b"200", response
    head, body = rest.split(b"\r\n\r\n", 1)
    headers = BytesHeaderParser().parsebytes(head)
    properties = {}
    for name in headers["Topicmesh-Property-Names"].split(","):
        text, _, kind = headers[USER_PROPERTY + name].partition("; type=")
        properties[unquote(name)] = Value(unquote(text), kind or "string")
    return Letter(
        topic=unquote(headers["Topicmesh-Topic"]),
        payload=body,
        content_type=headers["Content-Type"],
        properties=properties,
        message_id=unquote(headers["Solace-Message-ID"]),
        correlation_id=unquote_to_bytes(headers["Solace-Correlation-ID"]),
        reply_to=topic_at(headers["Solace-Reply-To-Destination"]),
        ttl=int(headers["Solace-Time-To-Live-In-ms"]) / 1000,
        priority=int(headers["Topicmesh-Priority"]),
    )


def as_json(name: str, content: bytes, may_be_text: bool = True) -> dict[str, str]:
    text = content.decode(errors="replace")
    if may_be_text and text.encode() == content:
        return {name: text}
    return {f"{name}_base64": b64encode(content).decode()}


def from_json(line: Any) -> Letter:
    def content(name: str) -> bytes:
        return line[name].encode() if name in line else b64decode(line.get(f"{name}_base64", ""))

    return Letter(
        topic=line["topic"],
        payload=content("payload"),
        is_text="payload" in line,
        content_type=line.get("content_type"),
        properties={name: Value(*value) for name, *value in line["properties"]},
        message_id=line.get("message_id"),
        correlation_id=content("correlation_id") or None,
        reply_to=line.get("reply_to"),
        ttl=line.get("ttl_ms") and line["ttl_ms"] / 1000,
        priority=line.get("priority", Letter.priority),
    )
