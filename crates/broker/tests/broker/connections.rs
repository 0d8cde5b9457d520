//! Greeting, time-outs, anonymous access and stopping.

use std::thread;
use std::time::{Duration, Instant};

use topicmesh_broker::Anonymous;
use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Connect, Packet, Property, Reason};

use crate::client::{encode, hello, list};
use crate::node::{Node, SHARDS};

#[test]
fn a_client_without_an_id_is_given_one_of_its_own() {
    let node = Node::start();
    let assigned = |client_id| {
        let mut client = node.open();
        let properties = client.greet(hello(client_id)).properties;
        properties.assigned_client_identifier().map(str::to_owned)
    };
    assert_ne!(assigned("").unwrap(), assigned("").unwrap());
    assert_eq!(assigned("named"), None);
}

#[test]
fn the_first_packet_must_be_connect_and_no_other_may_be() {
    let node = Node::start();
    let mut stranger = node.open();
    stranger.send_bytes(b"GET / HTTP/1.1\r\n\r\n");
    assert_eq!(stranger.receive(), None);
    let mut client = node.client();
    client.send(Packet::Connect(hello("again")));
    client.ends_with(Reason::PROTOCOL_ERROR, "second CONNECT");
}

#[test]
fn enhanced_authentication_is_refused() {
    let node = Node::start();
    let method = list(&[Property::AuthenticationMethod("SCRAM-SHA-1")]);
    let connect = Connect {
        properties: method.as_properties(),
        ..hello("")
    };
    assert_eq!(
        node.open().greet(connect).reason,
        Reason::BAD_AUTHENTICATION_METHOD
    );
}

#[test]
fn a_closed_broker_refuses_either_version_with_or_without_a_password() {
    let node = Node::start_with(|settings| settings.openness.at_first = Anonymous::Nothing);
    for version in [V3, V5] {
        let anonymous = Connect {
            version,
            ..hello("a")
        };
        for connect in [
            anonymous,
            Connect {
                user_name: Some("u"),
                password: Some(b"p"),
                ..anonymous
            },
        ] {
            let mut client = node.open();
            assert_eq!(client.greet(connect).reason, Reason::NOT_AUTHORIZED);
            assert_eq!(client.receive(), None);
        }
    }
    assert_eq!(node.broker.tally("CONNECT_REFUSED"), 4);
}

#[test]
fn only_connections_that_do_not_finish_connect_time_out() {
    let node = Node::limited(|limits| limits.connect_timeout = Duration::from_secs(1));
    let (mut prompt, mut silent, mut halfway) = (node.client(), node.open(), node.open());
    halfway.send_bytes(&encode(Packet::Connect(hello("slow")), V5)[..7]);
    assert_eq!(silent.receive(), None);
    assert_eq!(halfway.receive(), None);
    assert_eq!(prompt.settle(), []);
    assert_eq!(node.broker.tally("CONNECT_TIMEOUT"), 2);
}

#[test]
fn silence_ends_a_connection_after_one_and_a_half_keep_alives() {
    let (node, began) = (Node::start(), Instant::now());
    let mut without_keep_alive = node.client();
    for mut client in [V5, V3].map(|version| {
        node.connect(Connect {
            version,
            keep_alive: 1,
            ..hello("")
        })
    }) {
        client.ends_with(Reason::KEEP_ALIVE_TIMEOUT, "keep-alive");
        assert!(began.elapsed() >= Duration::from_millis(1500));
    }
    assert_eq!(without_keep_alive.settle(), []);
}

#[test]
fn the_keep_alive_cap_is_announced_and_enforced_only_in_mqtt_5() {
    let node = Node::limited(|limits| limits.max_keep_alive = 1.try_into().ok());
    let mut older = node.connect(Connect {
        version: V3,
        keep_alive: 600,
        ..hello("")
    });
    let clients = [(0, Some(1)), (1, None), (600, Some(1))].map(|(keep_alive, imposed)| {
        let mut client = node.open();
        let connack = client.greet(Connect {
            keep_alive,
            ..hello("")
        });
        assert_eq!(connack.properties.server_keep_alive(), imposed);
        client
    });
    for mut client in clients {
        client.ends_with(Reason::KEEP_ALIVE_TIMEOUT, "keep-alive");
    }
    assert_eq!(older.settle(), []);
}

#[test]
fn sending_keeps_a_connection_alive_and_receiving_does_not() {
    let node = Node::start();
    let [mut sending, mut receiving] = [(); 2].map(|()| {
        node.connect(Connect {
            keep_alive: 1,
            ..hello("")
        })
    });
    receiving.subscribe("a");
    loop {
        sending.publish("a", "");
        match receiving.receive() {
            Some(Packet::Publish(_)) => {}
            Some(Packet::Disconnect(end)) => {
                break assert_eq!(end.reason, Reason::KEEP_ALIVE_TIMEOUT);
            }
            other => panic!("unexpected {other:?}"),
        }
    }
    assert_eq!(sending.settle(), []);
}

#[test]
fn stopping_sends_what_is_owed_and_then_the_reason() {
    let node = Node::start();
    let clients: Vec<_> = (0..SHARDS)
        .map(|_| node.subscriber("a"))
        .chain([node.speaking(V3)])
        .collect();
    let (mut behind, mut publisher) = (node.subscriber("large"), node.client());
    publisher.publish("large", vec![0; 8 << 20]);
    publisher.settle();
    drop(publisher);
    let stopping = thread::spawn(|| drop(node));
    for mut client in clients {
        client.ends_with(Reason::SERVER_SHUTTING_DOWN, "stopping");
    }
    assert_eq!(behind.message().payload.len(), 8 << 20);
    behind.ends_with(Reason::SERVER_SHUTTING_DOWN, "stopping");
    drop(behind);
    stopping.join().unwrap();
}

#[test]
fn a_client_that_never_closes_does_not_keep_the_broker_from_stopping() {
    let node = Node::start();
    let mut deaf = node.client();
    drop(node);
    deaf.ends_with(Reason::SERVER_SHUTTING_DOWN, "stopping");
}
