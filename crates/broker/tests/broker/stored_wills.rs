//! The wills of clients whose sessions are stored.

use topicmesh_mqtt::QoS::AtLeastOnce;
use topicmesh_mqtt::{Connect, Property, Reason, Version, Will};

use crate::client::{Client, hello, list, texts, will};
use crate::exactly_once::Interruption;
use crate::node::{Node, eventually};
use crate::sessions::leave_with_expiry;
use crate::wills::with_will;

const NEVER: u32 = u32::MAX;

/// A broker where the session `watcher` collects wills.
fn watched() -> Node {
    let node = Node::start();
    let mut watcher = node.durable("watcher");
    watcher.subscribe_at("will", AtLeastOnce);
    watcher.disconnect(Reason::SUCCESS);
    node
}

/// Its will's payload is its name.
fn device(node: &Node, name: &str, delay: u32, expiry: u32) -> Client {
    node.connect(Connect {
        clean_start: false,
        properties: list(&[Property::SessionExpiryInterval(expiry)]).as_properties(),
        will: Some(Will {
            qos: AtLeastOnce,
            properties: list(&[Property::WillDelayInterval(delay)]).as_properties(),
            payload: name.as_bytes(),
            ..will("will")
        }),
        ..hello(name)
    })
}

/// Waits for one will, and asserts that it is `name`'s and that no other has fired.
#[track_caller]
fn assert_only_will(node: &Node, name: &str) {
    let mut watcher = node.durable("watcher");
    assert_eq!(texts(&watcher.take(1)), [name]);
    assert_eq!(watcher.settle_queues(), []);
}

#[test]
fn a_will_fires_once_whatever_ends_the_connection() {
    for (interruption, delay) in Interruption::ALL
        .into_iter()
        .flat_map(|it| [(it, 0), (it, 1)])
    {
        let node = watched();
        let clients = [
            device(&node, "patient", NEVER, NEVER),
            device(&node, "lost", delay, NEVER),
        ];
        let node = interruption.strike(node, clients);
        assert_only_will(&node, "lost");
        assert_eq!(node.after_crash().durable("watcher").settle_queues(), []);
        assert!(node.durable("lost").session_present);
    }
}

#[test]
fn coming_back_in_time_withdraws_it_and_so_does_a_normal_disconnect() {
    let node = watched();
    drop(device(&node, "back", 2, NEVER));
    let _back = node.durable("back");
    device(&node, "polite", 2, NEVER).disconnect(Reason::SUCCESS);
    leave_with_expiry(&mut device(&node, "done", 2, NEVER), 0);
    eventually(|| node.queue("#session/done").is_none());
    drop(device(&node, "lost", 2, NEVER));
    assert_only_will(&node, "lost");
    assert_eq!(node.after_crash().durable("watcher").settle_queues(), []);
}

#[test]
fn the_end_of_the_session_cuts_the_delay_short() {
    let node = watched();
    drop(device(&node, "expired", NEVER, 1));
    assert_only_will(&node, "expired");
}

#[test]
fn a_will_is_stored_by_the_time_that_its_session_is_seen_to_have_ended() {
    let node = watched();
    drop(device(&node, "reset", NEVER, NEVER));
    let _clean = node.connect(hello("reset"));
    assert_only_will(&node.after_crash(), "reset");
}

#[test]
fn a_client_that_is_cut_off_over_a_refusal_leaves_its_will() {
    let node = watched();
    let mut client = node.connect(Connect {
        version: Version::V3,
        ..with_will("refused")
    });
    client.send_at(AtLeastOnce, "$queue/missing", "", &[]);
    assert_eq!(client.receive(), None);
    assert_only_will(&node, "gone");
}

#[test]
fn a_client_whose_session_is_deleted_leaves_its_will_once() {
    let node = watched();
    let mut client = device(&node, "evicted", NEVER, NEVER);
    let admin = node.broker.admin();
    node.runtime
        .block_on(admin.delete_queue("#session/evicted".into()))
        .unwrap();
    client.ends_with(Reason::ADMINISTRATIVE_ACTION, "deleted");
    assert!(!node.durable("evicted").session_present);
    assert_only_will(&node, "evicted");
}
