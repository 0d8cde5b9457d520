"""A message in no protocol's terms, the ones that the matrix sends, and what an adapter does."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

from broker import Broker

QUEUE = "#P2P/QUE/"
TTL_SLACK = 60


class Value(NamedTuple):
    """A user property's value, with its type under the name that HTTP gives it."""

    text: str
    type: str = "string"


@dataclass(frozen=True)
class Letter:
    """Its topic and reply address are native topics, and its time to live is in seconds."""

    payload: bytes = b"two crates"
    is_text: bool = False
    content_type: str | None = None
    properties: dict[str, Value] = field(default_factory=dict)
    message_id: str | None = None
    correlation_id: bytes | None = None
    reply_to: str | None = None
    ttl: float | None = None
    priority: int = 4
    topic: str = ""
    is_direct: bool = field(default=False, compare=False)

    def to(self, topic: str) -> "Letter":
        return replace(self, topic=topic)

    def with_values(self, change: Callable[[Value], Value]) -> "Letter":
        return replace(self, properties={name: change(it) for name, it in self.properties.items()})

    def differences(self, got: "Letter") -> list[str]:
        if self.ttl and got.ttl and self.ttl - TTL_SLACK < got.ttl <= self.ttl:
            got = replace(got, ttl=self.ttl)
        names = (it.name for it in fields(self) if it.compare)
        pairs = ((name, getattr(self, name), getattr(got, name)) for name in names)
        return [f"{name}: expected {a!r:.400}, got {b!r:.400}" for name, a, b in pairs if a != b]


Receive = Callable[[], Letter]


class Client:
    """Drives one real client. `sent` and `seen` leave out what that client cannot express."""

    name: str
    reads_topics = True
    reads_queues = True
    asks = True

    def __init__(self, broker: Broker) -> None:
        self.broker = broker

    def close(self) -> None:
        pass

    def sent(self, letter: Letter) -> Letter:
        return letter

    def seen(self, letter: Letter) -> Letter:
        return letter

    def send(self, letter: Letter) -> None:
        """Returns once the broker has acknowledged it, unless it is direct."""
        raise NotImplementedError

    def listen(self, source: str) -> AbstractContextManager[Receive]:
        """Subscribes to a topic or consumes a queue. Is entered once that is in force."""
        raise NotImplementedError

    def ask(self, request: Letter) -> AbstractContextManager[Receive]:
        """Sends a request whose reply is to come to the client's inbox."""
        raise NotImplementedError


AWKWARD = ' "café" 🍺 100%25; type=int8, a:b\\ '

SAMPLES = {
    "text": Letter("café 🍺\r\n\r\ndata: not an event\n".encode(), is_text=True),
    "JSON": Letter(b'{"crates": 2}', is_text=True, content_type="application/json"),
    "binary": Letter(bytes(range(256)), content_type="application/octet-stream"),
    "empty": Letter(b""),
    "empty text": Letter(b"", is_text=True),
    "large binary": Letter(random.Random(1).randbytes(1_200_000)),
    "large text": Letter("".join(f"{n}é" for n in range(40_000)).encode(), is_text=True),
    "mixed-case names": Letter(
        properties={"orderId": Value("7"), "orderid": Value("8"), "AREA": Value("ottawa")}
    ),
    "awkward text": Letter(
        properties={AWKWARD: Value(AWKWARD), "empty": Value(""), "long": Value("x" * 3000)},
        message_id=AWKWARD,
        correlation_id=AWKWARD.encode(),
        reply_to="answers/a b/100%/café?",
    ),
    "line breaks": Letter(properties={"note": Value("a\r\nSet-Cookie: b\n\ndata: c")}),
    "typed properties": Letter(
        properties={
            value.type: value
            for value in [
                Value("true", "bool"),
                Value("-128", "int8"),
                Value("-300", "int16"),
                Value("-70000", "int32"),
                Value("-5000000000", "int64"),
                Value("255", "uint8"),
                Value("65535", "uint16"),
                Value("4294967295", "uint32"),
                Value("5000000000", "uint64"),
                Value("1.5", "float"),
                Value("-0.1", "double"),
            ]
        }
    ),
    "every header": Letter(
        message_id="order-7", correlation_id=b"cart-3", reply_to="answers/7", ttl=600, priority=9
    ),
    "reply to a queue": Letter(reply_to=QUEUE + "answers", priority=0),
    "binary id": Letter(correlation_id=b"\xff\xfe\x01"),
    "AMQP's own ids": Letter(
        message_id="ID:AMQP_UUID:123e4567-e89b-42d3-a456-426614174000",
        correlation_id=b"ID:AMQP_ULONG:7",
    ),
    "direct": Letter(
        properties={"area": Value("ottawa")},
        correlation_id=b"cart-4",
        reply_to="answers/8",
        ttl=600,
        priority=7,
        is_direct=True,
    ),
}

REQUEST = Letter(b"time?", is_text=True, correlation_id=b"call-1")
REPLY = Letter(
    b"noon",
    is_text=True,
    content_type="text/plain",
    properties={"timeZone": Value(AWKWARD + "\r\n"), "offset": Value("-5", "int32")},
    message_id=AWKWARD,
    correlation_id=REQUEST.correlation_id,
    reply_to="answers/a b",
    ttl=600,
    priority=7,
)
