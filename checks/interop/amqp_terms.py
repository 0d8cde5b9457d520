"""How AMQP clients write addresses and ids."""

from uuid import UUID

from letter import QUEUE

ULONG = "ID:AMQP_ULONG:"
UNIQUE = "ID:AMQP_UUID:"
INBOX = "#P2P/v:"

Id = str | bytes | int | UUID


def address_of(topic: str) -> str:
    if topic.startswith(QUEUE):
        return "queue://" + topic.removeprefix(QUEUE)
    return topic if topic.startswith(INBOX) else "topic://" + topic


def topic_at(address: str) -> str:
    topic = address.replace("queue://", QUEUE, 1).removeprefix("topic://")
    assert address_of(topic) == address, f"{address!r} is not how {topic!r} is written"
    return topic


def id_of(spelling: bytes) -> Id:
    try:
        text = spelling.decode()
    except UnicodeDecodeError:
        return spelling
    if text.startswith(ULONG):
        return int(text.removeprefix(ULONG))
    return UUID(text.removeprefix(UNIQUE)) if text.startswith(UNIQUE) else text


def spelling_of(value: Id) -> bytes:
    prefix = ULONG if isinstance(value, int) else UNIQUE if isinstance(value, UUID) else ""
    spelling = value if isinstance(value, bytes) else f"{prefix}{value}".encode()
    assert id_of(spelling) == value, f"the id {value!r} has the wrong type"
    return spelling
