"""rhea, through rhea_driver.js."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import UUID

from amqp_terms import Id, address_of, id_of, spelling_of, topic_at
from broker import Broker, line_of, running
from letter import Client, Letter, Receive, Value

DRIVER = Path(__file__).with_name("rhea_driver.js")
JAVASCRIPT_TYPES = {"string": "string", "bool": "boolean"}


class Rhea(Client):
    name = "rhea"

    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self.stack = ExitStack()
        self.driver = self.stack.enter_context(running("node", DRIVER, broker.ports["AMQP"]))

    def close(self) -> None:
        self.stack.close()

    def seen(self, letter: Letter) -> Letter:
        return letter.with_values(
            lambda it: Value(it.text, JAVASCRIPT_TYPES.get(it.type, "number"))
        )

    def call(self, *command: object) -> Any:
        assert self.driver.stdin
        self.driver.stdin.write(json.dumps(command).encode() + b"\n")
        self.driver.stdin.flush()
        return json.loads(line_of(self.driver))

    def send(self, letter: Letter) -> None:
        fields = {
            "durable": not letter.is_direct,
            "body": plain(letter.payload.decode() if letter.is_text else letter.payload),
            "content_type": letter.content_type,
            "application_properties": letter.properties,
            "message_id": letter.message_id and plain(id_of(letter.message_id.encode())),
            "correlation_id": letter.correlation_id and plain(id_of(letter.correlation_id)),
            "reply_to": letter.reply_to and address_of(letter.reply_to),
            "ttl": letter.ttl and letter.ttl * 1000,
            "priority": letter.priority,
        }
        self.call("send", address_of(letter.topic), fields)

    @contextmanager
    def listen(self, source: str) -> Iterator[Receive]:
        address = self.call("listen", {"address": address_of(source)})
        yield lambda: self.receive(address)
        self.call("leave", address)

    @contextmanager
    def ask(self, request: Letter) -> Iterator[Receive]:
        address = self.call("listen", {"dynamic": True})
        self.send(replace(request, reply_to=address))
        yield lambda: self.receive(address)
        self.call("leave", address)

    def receive(self, address: str) -> Letter:
        got = self.call("receive", address)
        is_text = isinstance(got["body"], str)
        properties = got["application_properties"]
        return Letter(
            topic=got["message_annotations"]["x-opt-topic"],
            payload=got["body"].encode() if is_text else bytes.fromhex(got["body"]["binary"]),
            is_text=is_text,
            content_type=got.get("content_type"),
            properties={name: Value(*value) for name, value in properties.items()},
            message_id=got.get("message_id") and spelling_of(rich(got["message_id"])).decode(),
            correlation_id=got.get("correlation_id") and spelling_of(rich(got["correlation_id"])),
            reply_to=got.get("reply_to") and topic_at(got["reply_to"]),
            ttl=got.get("ttl") and got["ttl"] / 1000,
            priority=got.get("priority", 4),
        )


def plain(value: Id) -> object:
    if isinstance(value, bytes):
        return {"binary": value.hex()}
    return {"uuid": value.hex} if isinstance(value, UUID) else value


def rich(value: str | int | dict[str, str]) -> Id:
    """rhea gives a UUID as its 16 bytes."""
    if not isinstance(value, dict):
        return value
    binary = bytes.fromhex(value["binary"])
    return UUID(bytes=binary) if len(binary) == 16 else binary
