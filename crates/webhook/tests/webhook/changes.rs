//! Webhooks that are changed, removed or stopped while they work.

use crate::mock::Mock;
use crate::node::{Node, until};

/// Any failure that is counted shows as a dead message.
const STRICT: &str = "max_redeliveries = 0";

#[test]
fn a_new_url_gets_what_the_old_one_left_unanswered_first() {
    let (old, new) = (Mock::start(), Mock::start());
    let queue = format!("{STRICT}\naccess = 'non-exclusive'");
    let node = Node::calling(&old, &queue, "");
    node.store(&["a", "b"]);
    let _unanswered = old.next();
    node.point_at(&new, &queue, "");
    new.expect("a", 200);
    new.expect("b", 200);
    node.assert_drained();
}

#[test]
fn a_request_in_flight_may_finish_when_its_webhook_is_removed() {
    let mock = Mock::start();
    let node = Node::calling(&mock, STRICT, "");
    node.store(&["a", "b"]);
    let call = mock.next();
    node.define(STRICT, None).unwrap();
    call.answer(200);
    node.until_consumers(0);
    let left = node.browse("q");
    assert_eq!((left.len(), &*left[0].message.payload), (1, &b"b"[..]));
}

#[test]
fn changes_amid_traffic_neither_lose_nor_fail_a_message() {
    let mock = Mock::start();
    let node = Node::calling(&mock, STRICT, "");
    let payloads: Vec<_> = (0..60).map(|number| number.to_string()).collect();
    payloads.iter().for_each(|it| node.store(&[it]));
    for payload in &payloads {
        mock.expect(payload, 200);
        node.point_at(
            &mock,
            STRICT,
            &format!("headers = {{ edition = '{payload}' }}"),
        );
    }
    node.assert_drained();
}

#[test]
fn a_change_cuts_a_back_off_short() {
    let (node, down, up) = (Node::start(), Mock::down(), Mock::start());
    let slow = format!(
        "url = 'http://{}'\nbackoff = '1h'\nmax_backoff = '1h'",
        down.address
    );
    node.define(STRICT, Some(&slow)).unwrap();
    node.store(&["a"]);
    until(|| node.broker.tally("WEBHOOK_FAILED") == 1);
    node.point_at(&up, STRICT, "");
    up.expect("a", 200);
}

#[test]
fn stopping_leaves_what_is_in_flight_in_the_queue_with_no_failure() {
    let mock = Mock::start();
    let mut node = Node::calling(&mock, STRICT, "concurrency = 2");
    node.store(&["a", "b", "c"]);
    let _unanswered = [mock.next(), mock.next()];
    node.stop_webhooks();
    node.until_consumers(0);
    let failures: Vec<_> = node
        .browse("q")
        .iter()
        .map(|it| it.failed_deliveries)
        .collect();
    assert_eq!(failures, [0, 0, 0]);
}

#[test]
fn a_webhook_whose_secrets_were_left_behind_waits_for_them() {
    let mock = Mock::start();
    let node = Node::calling(&mock, STRICT, "keep_secrets = true");
    node.store(&["a"]);
    until(|| node.broker.tally("WEBHOOK_STALLED") == 1);
    node.point_at(&mock, STRICT, "token = 'hush'");
    assert_eq!(
        mock.expect("a", 200).header("authorization"),
        ["Bearer hush"]
    );
}
