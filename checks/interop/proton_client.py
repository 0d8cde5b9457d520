"""Apache Qpid Proton's Python binding."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import proton  # type: ignore[import-not-found]
from amqp_terms import address_of, id_of, spelling_of, topic_at
from broker import Broker, unique
from letter import Client, Letter, Receive, Value
from proton.reactor import AtMostOnce  # type: ignore[import-not-found]
from proton.utils import BlockingConnection  # type: ignore[import-not-found]

TYPES = {
    "string": str,
    "bool": bool,
    "int8": proton.byte,
    "int16": proton.short,
    "int32": proton.int32,
    "int64": int,
    "uint8": proton.ubyte,
    "uint16": proton.ushort,
    "uint32": proton.uint,
    "uint64": proton.ulong,
    "float": proton.float32,
    "double": float,
}
NAMES = {kind: name for name, kind in TYPES.items()}


def connect(broker: Broker, **options: Any) -> Any:
    protocol = "AMQPS" if "ssl_domain" in options else "AMQP"
    url = f"{protocol.lower()}://127.0.0.1:{broker.ports[protocol]}"
    return BlockingConnection(url, timeout=10, **options)


class Proton(Client):
    name = "proton"

    def __init__(self, broker: Broker, **options: Any) -> None:
        super().__init__(broker)
        self.connection = connect(broker, **options)

    def close(self) -> None:
        self.connection.close()

    def send(self, letter: Letter) -> None:
        options = AtMostOnce() if letter.is_direct else None
        address = address_of(letter.topic)
        sender = self.connection.create_sender(address, name=unique(), options=options)
        sender.send(message_of(letter))
        sender.close()

    @contextmanager
    def listen(self, source: str) -> Iterator[Receive]:
        # Credit is given only on receiving, so each message has had to wait for it.
        receiver = self.connection.create_receiver(address_of(source), name=unique())
        yield lambda: take(receiver)
        receiver.close()

    @contextmanager
    def ask(self, request: Letter) -> Iterator[Receive]:
        receiver = self.connection.create_receiver(dynamic=True)
        self.send(replace(request, reply_to=receiver.remote_source.address))
        yield lambda: take(receiver)
        receiver.close()


def take(receiver: Any) -> Letter:
    message = receiver.receive()
    if receiver.fetcher.unsettled:
        receiver.accept()
    return letter_of(message)


def message_of(letter: Letter) -> Any:
    message = proton.Message(
        body=letter.payload.decode() if letter.is_text else letter.payload,
        inferred=True,
        durable=not letter.is_direct,
        priority=letter.priority,
        properties={
            name: text if kind == "string" else TYPES[kind](json.loads(text))
            for name, (text, kind) in letter.properties.items()
        },
    )
    if letter.content_type:
        message.content_type = letter.content_type
    if letter.message_id:
        message.id = id_of(letter.message_id.encode())
    if letter.correlation_id:
        message.correlation_id = id_of(letter.correlation_id)
    if letter.reply_to:
        message.reply_to = address_of(letter.reply_to)
    if letter.ttl:
        message.ttl = letter.ttl
    return message


def letter_of(message: Any) -> Letter:
    is_text = isinstance(message.body, str)
    assert is_text or message.inferred, f"{message.body!r:.80} is neither a string nor data"
    return Letter(
        topic=message.annotations["x-opt-topic"],
        payload=message.body.encode() if is_text else message.body,
        is_text=is_text,
        # The binding makes a symbol of the None that stands for no content type.
        content_type=None if message.content_type == "None" else message.content_type,
        properties={
            name: Value(value if isinstance(value, str) else json.dumps(value), NAMES[type(value)])
            for name, value in (message.properties or {}).items()
        },
        message_id=message.id and spelling_of(message.id).decode(),
        correlation_id=message.correlation_id and spelling_of(message.correlation_id),
        reply_to=message.reply_to and topic_at(message.reply_to),
        ttl=message.ttl or None,
        priority=message.priority,
    )
