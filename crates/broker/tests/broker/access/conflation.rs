//! Conflation that an administrator sets for a user.

use serde_json::json;
use topicmesh_mqtt::{Connect, QoS, Version};

use super::{all_but, login};
use crate::client::texts;
use crate::node::Node;

#[test]
fn a_users_setting_applies_live_and_in_mqtt_3() {
    let node = Node::ruled(json!({}));
    let mut ann = node.connect(Connect {
        version: Version::V3,
        ..login("ann", "gw")
    });
    ann.subscribe("a");
    let mut bob = node.log_in("bob");
    node.set_user("ann", json!({"conflate": "1h"}));
    bob.update("a", &["1", "2", "3"]);
    assert_eq!(texts(&ann.settle()), ["1"]);
    node.set_user("ann", json!({}));
    bob.update("a", &["4", "5"]);
    assert_eq!(texts(&ann.settle()), ["3", "4", "5"]);
}

#[test]
fn it_spares_the_inbox_and_yields_to_a_subscriptions_own() {
    let node = Node::ruled(json!({}));
    node.set_user("ann", json!({"conflate": "1h"}));
    let mut ann = node.reader("ann", "$SYS/client/reply-to", QoS::AtMostOnce);
    let inbox = ann.message().text().to_owned();
    ann.subscribe(&inbox);
    ann.conflate("a", "0");
    for topic in [&inbox, "a"] {
        node.log_in("bob").update(topic, &["1", "2", "3"]);
        assert_eq!(texts(&ann.settle()), ["1", "2", "3"]);
    }
}

#[test]
fn a_held_value_is_screened_again_when_it_is_sent() {
    let node = Node::ruled(json!({}));
    let (mut ann, mut bob) = (node.log_in("ann"), node.log_in("bob"));
    ann.conflate("a/#", "1h");
    bob.update("a/open", &["1", "2"]);
    bob.update("a/secret", &["3", "4"]);
    node.set_rules(json!({"subscribe": all_but(&["a/secret"])}));
    assert_eq!(ann.leave("a/#"), ["1", "3", "2"]);
    assert_eq!(node.broker.tally("MESSAGE_WITHHELD"), 1);
}
