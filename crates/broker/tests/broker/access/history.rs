//! Last values and replay obey profiles, and stay in their VPN.

use serde_json::json;
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::extension::REPLAY;
use topicmesh_mqtt::{Connect, Property, Reason};

use super::{DENIED, all_but, lasting, login, user};
use crate::client::list;
use crate::node::Node;

/// `hr/pay` and `news` are cached and in the log, and `ann` owns the queue `own`.
fn recorded(rules: serde_json::Value) -> Node {
    let node = Node::ruled(rules);
    let (all, own) = (
        json!([{"topics": [">"]}]),
        json!([{"name": "own", "owner": "ann"}]),
    );
    node.apply(json!({"cache": all, "replay": all, "queue": own}))
        .unwrap();
    node.store_as("bob", &["hr/pay", "news"]);
    node
}

#[test]
fn no_filter_reads_a_barred_topic_from_the_cache_or_the_log() {
    let node = recorded(json!({"subscribe": all_but(&["hr/>"])}));
    let ann = node.admin_as("ann");
    for (filter, due) in [("h*/pay", &[][..]), (">", &["news"])] {
        let mqtt = format!("$native/{filter}");
        assert_eq!(node.reader("ann", &mqtt, AtMostOnce).heard(), due);
        let mut replaying = node.log_in("ann");
        replaying.ask_for(&mqtt, (REPLAY, "start"));
        assert_eq!(replaying.heard(), due);
        let values = node.values_for(&ann, filter).unwrap();
        assert_eq!(Vec::from_iter(values.iter().map(|it| &*it.topic)), due);
        node.refill(&ann, "own", filter, "start").unwrap();
        assert_eq!(node.contents("own"), due);
    }
    node.log_in("ann")
        .ask_for("hr/pay", (REPLAY, "start"))
        .refuses(DENIED, "subscribe rule");
    assert!(
        node.values_for(&ann, "hr/>").is_err()
            && node.refill(&ann, "own", "hr/>", "start").is_err()
    );
    for queue in ["#cache/>", "#replay/>"] {
        assert!(node.queue(queue).is_some());
        assert!(
            node.runtime
                .block_on(ann.browse(queue.into(), None, 9, None))
                .is_err()
        );
        assert!(
            node.log_in("ann")
                .ask_for(&format!("$queue/{queue}"), ("", ""))
                .reason
                .is_error()
        );
    }
    assert!(
        node.refill(&node.admin_as("bob"), "own", ">", "start")
            .is_err()
    );
}

#[test]
fn a_revocation_reaches_a_snapshot_a_replay_and_a_caller_under_way() {
    let node = recorded(json!({}));
    node.store_as("bob", &["hr/late", "news/late"]);
    let narrow = list(&[Property::ReceiveMaximum(1)]);
    let readers = [("", ""), (REPLAY, "start")].map(|property| {
        let mut reader = node.connect(Connect {
            properties: narrow.as_properties(),
            ..login("ann", "")
        });
        reader.ask_for("#", property);
        (reader.message(), reader)
    });
    let ann = node.admin_as("ann");
    node.set_rules(json!({"subscribe": all_but(&["hr/>"])}));
    for (first, mut reader) in readers {
        reader.accept(&first);
        assert_eq!(super::topics(reader.take(2)), ["news", "news/late"]);
    }
    assert_eq!(node.values_for(&ann, ">").unwrap().len(), 2);
    node.refill(&ann, "own", ">", "start").unwrap();
    assert_eq!(node.contents("own"), ["news", "news/late"]);
    assert_eq!(node.delete_values(&ann, ">").unwrap().deleted, 2);
}

#[test]
fn a_revoked_publishers_value_stays_until_somebody_who_may_publish_deletes_it() {
    let node = Node::ruled(json!({}));
    node.log_in("ann").retain("plant/cmd", "open");
    node.set_rules(json!({"publish": all_but(&["plant/>"])}));
    node.log_in("ann")
        .try_retain("plant/cmd", "")
        .refuses(DENIED, "publish rule");
    let tally = node.delete_values(&node.admin_as("ann"), ">").unwrap();
    assert_eq!((tally.deleted, tally.refused), (0, 1));
    assert_eq!(node.reader("bob", "#", AtLeastOnce).heard(), ["plant/cmd"]);
    node.delete_values(&node.broker.admin(), "plant/>").unwrap();
    assert_eq!(node.reader("bob", "#", AtLeastOnce).heard(), [""; 0]);
}

#[test]
fn a_managed_subscription_begins_with_the_last_values_once_for_each_session() {
    let node = recorded(json!({"subscribe": all_but(&["hr/>"])}));
    node.set_user("ann", json!({"acl": "limits", "subscriptions": [">"]}));
    for (connect, due) in [
        (login("ann", ""), &["news"][..]),
        (lasting("ann", "gw"), &["news"]),
        (lasting("ann", "gw"), &[]),
    ] {
        let mut client = node.connect(connect);
        assert_eq!(super::topics(client.take(due.len())), due);
        assert_eq!(client.heard(), [""; 0]);
        client.disconnect(Reason::SUCCESS);
    }
}

#[test]
fn values_and_logs_stay_in_their_vpn_and_go_with_it() {
    let node = recorded(json!({}));
    let fleet = json!({"vpn": [{"name": "fleet"}], "user": [user("eve", json!({"vpn": "fleet"}))]});
    node.apply(fleet.clone()).unwrap();
    node.log_in("eve").retain("theirs", "1");
    assert_eq!(node.reader("eve", "#", AtMostOnce).heard(), ["theirs"]);
    assert_eq!(
        node.reader("bob", "#", AtMostOnce).heard(),
        ["hr/pay", "news"]
    );
    assert!(
        node.log_in("eve")
            .ask_for("#", (REPLAY, "start"))
            .text
            .contains("no replay log")
    );
    assert!(
        node.values_for(&node.admin_as("eve").within(Some("default".into())), ">")
            .is_err()
    );
    node.keep_only(json!({}));
    let node = node.restart();
    node.apply(fleet).unwrap();
    assert_eq!(node.reader("eve", "#", AtMostOnce).heard(), [""; 0]);
}
