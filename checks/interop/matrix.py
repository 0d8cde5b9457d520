#!/usr/bin/python3
"""Sends each sample from each real client to each other, through a broker that this script starts.

Runs on Debian's own Python, which has python3-qpid-proton. Also needs mosquitto-clients, curl,
and `npm ci` in this directory.
"""

import argparse
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import amqp_features
from broker import Broker, serving, unique
from curl_client import CurlHeaders, CurlJson
from letter import QUEUE, REPLY, REQUEST, SAMPLES, Client, Letter
from mosquitto_client import Mosquitto
from proton_client import Proton
from rhea_client import Rhea

CLIENTS: list[type[Client]] = [Proton, Rhea, Mosquitto, CurlHeaders, CurlJson]
PATIENCE = 30  # seconds; only a failing check takes this long
MAX_FAILURES = 10

Route = Callable[[Client, Client], Iterator[str]]
"""Yields each way in which what the second client got is not what the first sent."""


def send(publisher: Client, letter: Letter, topic: str) -> Letter:
    letter = publisher.sent(letter.to(topic))
    publisher.send(letter)
    return letter


def compare(name: str, sent: Letter, consumer: Client, got: Letter) -> Iterator[str]:
    return (f"{name}: {difference}" for difference in consumer.seen(sent).differences(got))


def one_by_one(publisher: Client, consumer: Client, topic: str, source: str) -> Iterator[str]:
    with consumer.listen(source) as receive:
        for name, sample in SAMPLES.items():
            yield from compare(name, send(publisher, sample, topic), consumer, receive())


def over_a_topic(publisher: Client, consumer: Client) -> Iterator[str]:
    topic = f"{unique()}/café au lait"
    yield from one_by_one(publisher, consumer, topic, topic)


def over_a_subscribed_queue(publisher: Client, consumer: Client) -> Iterator[str]:
    root = unique()
    queue = consumer.broker.queue("--subscribe", f"{root}/>")
    yield from one_by_one(publisher, consumer, f"{root}/placed", QUEUE + queue)


def over_a_backlog(publisher: Client, consumer: Client) -> Iterator[str]:
    """Everything is stored before the consumer comes, so it must come out by priority."""
    queue = consumer.broker.queue()
    stored = {
        name: send(publisher, sample, QUEUE + queue)
        for name, sample in SAMPLES.items()
        if not sample.is_direct
    }
    with consumer.listen(QUEUE + queue) as receive:
        for name in sorted(stored, key=lambda name: -stored[name].priority):
            yield from compare(name, stored[name], consumer, receive())
    consumer.broker.await_stored(queue)


def as_a_request(requester: Client, responder: Client) -> Iterator[str]:
    topic = source = unique()
    if not responder.reads_topics:
        source = QUEUE + responder.broker.queue("--subscribe", topic)
    request = requester.sent(REQUEST.to(topic))
    with responder.listen(source) as receive, requester.ask(request) as await_reply:
        got = receive()
        assert got.reply_to and got.reply_to.startswith("#P2P/v:"), f"no inbox in {got}"
        yield from compare("request", request, responder, replace(got, reply_to=None))
        yield from compare("reply", send(responder, REPLY, got.reply_to), requester, await_reply())


def check_pair(route: Route, first: type[Client], second: type[Client], broker: Broker) -> None:
    with closing(first(broker)) as publisher, closing(second(broker)) as consumer:
        differences = list(route(publisher, consumer))
    assert not differences, "\n    ".join(["", *differences])


def checks() -> Iterator[tuple[str, Callable[[Broker], None]]]:
    for first, second in product(CLIENTS, CLIENTS):
        routes: dict[Route, bool] = {
            over_a_topic: second.reads_topics,
            over_a_subscribed_queue: second.reads_queues,
            over_a_backlog: second.reads_queues,
            as_a_request: first.asks,
        }
        for route in filter(routes.get, routes):
            name = f"{first.name} to {second.name} {route.__name__}"
            yield name.replace("_", " "), partial(check_pair, route, first, second)
    for feature in amqp_features.FEATURES:
        yield "AMQP: " + feature.__name__.replace("_", " "), feature


@contextmanager
def deadline() -> Iterator[None]:
    def expire(*_: object) -> None:
        raise AssertionError(f"not done within {PATIENCE} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", type=Path, help="the topicmesh binary")
    parser.add_argument("only", nargs="?", default="", help="a part of the names of checks to run")
    arguments = parser.parse_args()
    chosen = [(name, check) for name, check in checks() if arguments.only in name]
    passed = failed = 0
    with ExitStack() as stack:
        with deadline():
            broker = stack.enter_context(serving(arguments.broker))
        for name, check in chosen:
            try:
                with deadline():
                    check(broker)
                passed += 1
                print(f"ok: {name}", flush=True)
            except Exception:  # noqa: BLE001 (each client fails in its own way)
                failed += 1
                print(f"FAILED: {name}\n{traceback.format_exc()}", flush=True)
                if failed == MAX_FAILURES:
                    break
        if failed:
            print(*broker.log.read_text().splitlines()[-20:], sep="\n")
    print(f"{passed} of {len(chosen)} passed")
    return 0 if chosen and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
