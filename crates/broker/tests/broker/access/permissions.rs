//! Owners and permissions of queues.

use serde_json::json;
use topicmesh_mqtt::QoS::AtLeastOnce;
use topicmesh_mqtt::{Reason, extension};

use super::{DENIED, all_but, lasting, only};
use crate::client::at;
use crate::node::Node;

#[test]
fn consuming_takes_the_permission_or_ownership_or_the_admin_role() {
    let node = Node::ruled(json!({}));
    node.set_user("root", json!({"role": "admin"}));
    node.set_user("watcher", json!({"role": "monitor"}));
    for (permission, is_open) in [
        ("none", false),
        ("browse", false),
        ("consume", true),
        ("modify", true),
        ("delete", true),
    ] {
        node.set_queue(json!({"owner": "ann", "permission": permission}));
        for (user, may) in [
            ("ann", true),
            ("root", true),
            ("bob", is_open),
            ("watcher", is_open),
        ] {
            let mut client = node.log_in(user);
            client.persist("$queue/q", "");
            let reason = client.subscribe_with("$queue/q", at(AtLeastOnce), &[]);
            assert_eq!(reason == DENIED, !may, "{user} {permission}");
            assert_eq!(client.heard().is_empty(), !may, "{user} {permission}");
            client.disconnect(Reason::SUCCESS);
        }
    }
}

#[test]
fn a_revoked_permission_disconnects_and_the_message_goes_to_the_next_consumer() {
    let node = Node::ruled(json!({}));
    node.set_queue(json!({"owner": "ann", "permission": "consume"}));
    let mut bob = node.connect(lasting("bob", "gw")).consuming("q");
    let mut ann = node.log_in("ann").consuming("q");
    node.store_as("bob", &["t"]);
    bob.message();
    node.set_queue(json!({"owner": "ann"}));
    bob.ends_with(DENIED, "may not consume queue q");
    assert_eq!(ann.take(1)[0].topic, "t");
    node.set_queue(json!({"owner": "nobody"}));
    ann.ends_with(DENIED, "may not consume queue q");
    node.store_as("bob", &["t"]);
    assert_eq!(node.connect(lasting("bob", "gw")).heard(), [""; 0]);
}

#[test]
fn an_administrators_queue_is_read_whole_unless_an_exception_bars_its_network_topic() {
    let node = Node::ruled(json!({"subscribe": only(&[])}));
    node.set_queue(json!({"permission": "consume"}));
    let mut ann = node.log_in("ann").consuming("q");
    node.store_as("bob", &["t"]);
    assert_eq!(ann.heard(), ["t"]);
    node.set_rules(json!({"subscribe": all_but(&["#P2P/QUE/q"])}));
    ann.ends_with(DENIED, "#P2P/QUE/q");
    assert_eq!(
        node.log_in("ann")
            .subscribe_with("$queue/q", at(AtLeastOnce), &[]),
        DENIED
    );
}

#[test]
fn a_temporary_queue_is_its_creators_alone() {
    let node = Node::ruled(json!({}));
    node.set_user("root", json!({"role": "admin"}));
    let mut ann = node.log_in("ann");
    assert!(
        !ann.ask_for("$queue/mine", (extension::TEMPORARY, "true"))
            .reason
            .is_error()
    );
    for user in ["ann", "bob", "root"] {
        assert_eq!(
            node.log_in(user)
                .subscribe_with("$queue/mine", at(AtLeastOnce), &[]),
            DENIED
        );
    }
}

#[test]
fn a_subscription_that_a_user_added_follows_its_rights_and_reaches_no_private_topic() {
    let node = Node::ruled(json!({}));
    node.set_queue(json!({"owner": "ann"}));
    assert!(node.subscribe_queue("bob", "q", "hr/>").is_err());
    assert!(node.subscribe_queue("ann", "q", "#LOG/>").is_err());
    assert!(node.subscribe_queue("ann", "q", "#P2P/>").is_err());
    node.subscribe_queue("ann", "q", "hr/>").unwrap();
    node.store_as("bob", &["hr/1"]);
    node.set_rules(json!({"subscribe": only(&[])}));
    let node = node.restart();
    node.store_as("bob", &["hr/2", "t"]);
    assert_eq!(node.contents("q"), ["hr/1", "t"]);
}
