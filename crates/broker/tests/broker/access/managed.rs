//! Subscriptions that an administrator attaches to a user.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::Reason;

use super::{all_but, lasting, login};
use crate::client::PATIENCE;
use crate::node::Node;

impl Node {
    fn manage(&self, subscriptions: &[&str]) {
        self.set_user(
            "ann",
            json!({"acl": "limits", "subscriptions": subscriptions}),
        );
    }
}

#[test]
fn a_user_receives_one_copy_without_subscribing_and_cannot_unsubscribe() {
    let node = Node::ruled(json!({"subscribe": all_but(&["to/*/secret"])}));
    node.manage(&["to/$client-username/>", "to/*/1", "id/$client-id"]);
    for connect in [login("ann", "gw"), lasting("ann", "gw"), login("ann", "gw")] {
        let mut ann = node.connect(connect);
        assert_eq!(
            ann.unsubscribe("$native/to/ann/>"),
            Reason::NO_SUBSCRIPTION_EXISTED
        );
        for qos in [None, Some(AtMostOnce), Some(AtLeastOnce)] {
            qos.into_iter()
                .for_each(|qos| ann.subscribe_at("to/ann/+", qos));
            node.store_as(
                "bob",
                &["to/ann/1", "to/ann/secret", "to/bob/2", "id/gw", "id/other"],
            );
            assert_eq!(ann.heard(), ["to/ann/1", "id/gw"]);
        }
    }
}

#[test]
fn a_change_reaches_clean_stored_and_absent_sessions() {
    let node = Node::ruled(json!({}));
    node.leave_session("ann", "own");
    let mut clients = [login("ann", "a"), lasting("ann", "b")].map(|it| node.connect(it));
    for filters in [&["x"][..], &[], &["y"]] {
        node.manage(filters);
        node.store_as("bob", &["x", "y"]);
        clients
            .iter_mut()
            .for_each(|it| assert_eq!(it.heard(), filters));
    }
    drop(clients);
    let node = node.restart();
    node.store_as("bob", &["x", "y", "own"]);
    assert_eq!(
        node.connect(lasting("ann", "gw")).heard(),
        ["x", "y", "y", "own"]
    );
}

#[test]
fn the_connack_comes_first_however_busy_the_topic_is() {
    let node = Node::ruled(json!({}));
    node.manage(&["t"]);
    let (mut publisher, is_done, start) =
        (node.log_in("bob"), AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) && start.elapsed() < PATIENCE {
                publisher.publish("t", "");
                publisher.settle();
            }
        });
        for connect in [
            login("ann", "gw"),
            lasting("ann", "gw"),
            lasting("ann", "gw"),
            login("ann", "gw"),
        ]
        .repeat(10)
        {
            assert_eq!(node.connect(connect).message().topic, "t");
        }
        is_done.store(true, Relaxed);
    });
}
