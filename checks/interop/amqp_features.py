"""What only AMQP has, checked with Qpid Proton."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any
from uuid import UUID

import proton  # type: ignore[import-not-found]
from broker import PASSWORD, Broker, unique
from letter import QUEUE, SAMPLES
from mosquitto_client import Mosquitto
from proton import Delivery, Message, SSLDomain, symbol
from proton.handlers import TransactionHandler  # type: ignore[import-not-found]
from proton.reactor import (  # type: ignore[import-not-found]
    Container,
    Copy,
    DurableSubscription,
    Selector,
)
from proton.utils import LinkDetached  # type: ignore[import-not-found]
from proton_client import Proton, connect

Feature = Callable[[Broker], None]
FEATURES: list[Feature] = []


def feature(check: Feature) -> Feature:
    FEATURES.append(check)
    return check


def send(connection: Any, address: str, *bodies: object, **fields: object) -> None:
    sender = connection.create_sender(address, name=unique())
    for body in bodies:
        sender.send(Message(body=body, durable=True, **fields))


def drain(receiver: Any, credit: int = 100) -> list[Any]:
    """The bodies of what the broker has for the link now, up to that many. None is settled."""
    receiver.link.drain(credit)
    receiver.connection.wait(lambda: not receiver.link.draining() and not receiver.link.queued)
    return [receiver.fetcher.pop().body for _ in range(receiver.fetcher.has_message)]


def expect(got: object, expected: object) -> None:
    assert got == expected, f"expected {expected!r}, got {got!r}"


@contextmanager
def refused(kind: type[Exception], *words: str) -> Iterator[None]:
    try:
        yield
    except kind as refusal:
        assert all(it in str(refusal) for it in words), f"{refusal} does not say {words}"
    else:
        raise AssertionError(f"expected a refusal that says {words}")


def tls(broker: Broker, certificate: str | None = None) -> Any:
    directory = broker.directory / "tls"
    domain = SSLDomain(SSLDomain.MODE_CLIENT)
    domain.set_trusted_ca_db(str(directory / "ca.pem"))
    domain.set_peer_authentication(SSLDomain.VERIFY_PEER_NAME)
    if certificate:
        stem = directory / certificate
        domain.set_credentials(f"{stem}.pem", f"{stem}.key", None)
    return {"ssl_domain": domain, "sni": "localhost"}


def expect_echo(broker: Broker, **options: Any) -> None:
    letter = SAMPLES["large binary"].to("ann/" + unique())
    with closing(Proton(broker, **options)) as client, client.listen(letter.topic) as receive:
        client.send(letter)
        expect(letter.differences(receive()), [])


def expect_ann(broker: Broker, **options: Any) -> None:
    """Only her ACL profile would refuse this link."""
    expect_echo(broker, **options)
    barred = refused(LinkDetached, "amqp:unauthorized-access")
    with closing(connect(broker, **options)) as connection, barred:
        connection.create_receiver("topic://bob/>")


@feature
def plain_logs_in_with_or_without_tls(broker: Broker) -> None:
    login = {"allowed_mechs": "PLAIN", "user": "ann", "password": PASSWORD}
    expect_ann(broker, **login)
    expect_ann(broker, **login, **tls(broker))


@feature
def external_logs_in_by_certificate(broker: Broker) -> None:
    expect_ann(broker, allowed_mechs="EXTERNAL", **tls(broker, "ann"))


@feature
def a_wrong_password_is_refused(broker: Broker) -> None:
    with refused(proton.ConnectionException, "amqp:unauthorized-access"):
        connect(broker, allowed_mechs="PLAIN", user="ann", password="guess", **tls(broker))


@feature
def anonymous_clients_may_skip_sasl(broker: Broker) -> None:
    expect_echo(broker, allowed_mechs="ANONYMOUS")
    expect_echo(broker, sasl_enabled=False)


@feature
def the_smallest_frames_carry_a_large_message(broker: Broker) -> None:
    expect_echo(broker, max_frame_size=512)


@feature
def heartbeats_keep_an_idle_connection(broker: Broker) -> None:
    with closing(connect(broker, heartbeat=2)) as connection:
        transport = connection.conn.transport
        before = transport.frames_input
        connection.wait(lambda: transport.frames_input >= before + 6)
        send(connection, "topic://" + unique(), "still here")


@feature
def credit_bounds_deliveries_and_drain_uses_it_up(broker: Broker) -> None:
    queue, topic = broker.queue(), "topic://" + unique()
    with closing(connect(broker)) as connection:
        for address in (queue, topic):
            receiver = connection.create_receiver(address)
            expect(drain(receiver), [])
            send(connection, address, "a", "b", "c")
            expect(drain(receiver, 2), ["a", "b"])
            expect(drain(receiver), ["c"])
            expect(receiver.credit, 0)


@feature
def browsing_leaves_the_messages(broker: Broker) -> None:
    queue = broker.queue()
    with closing(connect(broker)) as connection:
        send(connection, queue, "a", "b")
        browser = connection.create_receiver(queue, name="browser", options=Copy())
        expect(drain(browser), ["a", "b"])
        while browser.fetcher.unsettled:
            browser.accept()
        browser.close()
        expect(drain(connection.create_receiver(queue)), ["a", "b"])


@feature
def each_outcome_has_its_effect(broker: Broker) -> None:
    dead = broker.queue()
    queue = broker.queue("--dead-message-queue", dead)
    with closing(connect(broker)) as connection:
        send(connection, queue, "accepted", "rejected", "undeliverable")
        receiver = connection.create_receiver(queue)
        for body, count, outcome, flag in [
            ("accepted", 0, Delivery.RELEASED, None),
            ("accepted", 0, Delivery.MODIFIED, "failed"),
            ("accepted", 1, Delivery.ACCEPTED, None),
            ("rejected", 0, Delivery.REJECTED, None),
            ("undeliverable", 0, Delivery.MODIFIED, "undeliverable"),
        ]:
            message = receiver.receive()
            expect((message.body, message.delivery_count), (body, count))
            if flag:
                setattr(receiver.fetcher.unsettled[0].local, flag, True)
            receiver.settle(outcome)
            # Proton would send the next credit ahead of the outcome.
            send(connection, "topic://" + unique(), "round trip")
    broker.await_stored(dead, "rejected", "undeliverable")
    broker.await_stored(queue)


def settle(connection: Any, step: Callable[[Any], Any], done: str) -> Any:
    """Takes a step of a transaction with a handler, and waits for that event."""
    events: list[Any] = []
    handler = TransactionHandler()
    setattr(handler, f"on_transaction_{done}", events.append)
    result = step(handler)
    connection.wait(lambda: events)
    return result


def declare(connection: Any) -> Any:
    begin = connection.container.declare_transaction
    return settle(connection, lambda handler: begin(connection.conn, handler), "declared")


def discharge(connection: Any, transaction: Any, commit: bool) -> None:
    def step(handler: Any) -> None:
        transaction.handler = handler
        transaction.discharge(failed=not commit)

    settle(connection, step, "committed" if commit else "aborted")


@feature
def a_transaction_takes_and_sends_together_or_not_at_all(broker: Broker) -> None:
    raw, cooked = broker.queue(), broker.queue()
    with closing(connect(broker)) as connection:
        send(connection, raw, "egg")
        receiver, sender = connection.create_receiver(raw), connection.create_sender(cooked)
        for commit in (False, True):
            transaction = declare(connection)
            expect(receiver.receive().body, "egg")
            transaction.accept(receiver.fetcher.unsettled.popleft())
            delivery = transaction.send(sender.link, Message(body="omelette", durable=True))
            connection.wait(lambda sent=delivery: sent.remote_state)
            broker.await_stored(raw, "egg")
            broker.await_stored(cooked)
            discharge(connection, transaction, commit)
        broker.await_stored(raw)
        broker.await_stored(cooked, "omelette")


@feature
def the_anonymous_relay_routes_by_each_message(broker: Broker) -> None:
    queue, root = broker.queue(), unique()
    with closing(connect(broker)) as connection:
        subscriber = connection.create_receiver(f"topic://{root}/*/pla*/>")
        relay = connection.create_sender(None)
        for address in (
            f"queue://{queue}",
            f"topic://{root}/a/paid/1",
            f"topic://{root}/a/placed/1",
        ):
            relay.send(Message(address=address, body=address, durable=True))
        expect(subscriber.receive().annotations["x-opt-topic"], f"{root}/a/placed/1")
        lost = relay.send(Message(address="queue://nowhere"), error_states=[])
        expect(lost.remote.condition.name, "amqp:not-found")
    broker.await_stored(queue, f"queue://{queue}")


@feature
def an_unknown_queue_is_refused(broker: Broker) -> None:
    with closing(connect(broker)) as connection:
        for attach in (connection.create_sender, connection.create_receiver):
            with refused(LinkDetached, "amqp:not-found", "nowhere"):
                attach("queue://nowhere", name=unique())


@feature
def a_durable_subscription_selects_while_its_client_is_away(broker: Broker) -> None:
    topic = "topic://" + unique()

    def subscribe() -> Any:
        container = Container()
        container.container_id = "reader"
        options = [DurableSubscription(), Selector("crates > 1")]
        return connect(broker, container=container).create_receiver(
            topic, name="big", options=options
        )

    subscribe().connection.close()
    with closing(connect(broker)) as connection:
        for crates in (1, 2):
            send(connection, topic, crates, properties={"crates": crates})
    receiver = subscribe()
    with closing(receiver.connection):
        expect(drain(receiver), [2])


@feature
def the_bare_message_and_annotations_keep_their_types(broker: Broker) -> None:
    queue = broker.queue()
    fields = {
        "subject": "placed",
        "group_id": "ottawa",
        "group_sequence": 3,
        "reply_to_group_id": "replies",
        "creation_time": 1_700_000_000.5,
        "properties": {"when": proton.timestamp(5), "id": UUID(int=7), "raw": b"\0", "no": None},
    }
    body = {
        symbol("crates"): [proton.ushort(2), proton.Described(symbol("unit"), proton.char("é"))]
    }
    with closing(connect(broker)) as connection:
        send(connection, queue, body, annotations={symbol("x-opt-own"): proton.byte(5)}, **fields)
        got = connection.create_receiver(queue).receive()
    expect(repr(got.body), repr(body))
    expect(repr(got.annotations["x-opt-own"]), repr(proton.byte(5)))
    expect(repr({name: getattr(got, name) for name in fields}), repr(fields))


@feature
def maps_and_lists_reach_mqtt_as_json(broker: Broker) -> None:
    queue = broker.queue()
    bodies = [{"crates": 2, "note": 'a "b"', "paid": None}, [1.5, True, ["x"]]]
    with closing(connect(broker)) as connection:
        send(connection, queue, *bodies)
    with Mosquitto(broker).listen(QUEUE + queue) as receive:
        expect([json.loads(receive().payload) for _ in bodies], bodies)
