//! Endpoints that refuse, stall or are not there.

use std::time::{Duration, Instant, SystemTime};

use crate::mock::Mock;
use crate::node::{Node, until};

#[test]
fn a_message_that_keeps_failing_dies_by_the_queues_limit() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "max_redeliveries = 5", "");
    node.store(&["bad", "good"]);
    for status in [401, 403, 404, 408, 500, 502] {
        mock.expect("bad", status);
    }
    mock.expect("good", 200);
    assert_eq!(node.dead_once_drained(), ["bad: redelivery-limit"]);
    assert_eq!(node.broker.tally("WEBHOOK_FAILED"), 6);
}

#[test]
fn only_the_listed_statuses_reject_at_once() {
    for (keys, retried, rejected) in [("", 409, 400), ("reject_statuses = [409]", 400, 409)] {
        let mock = Mock::start();
        let node = Node::calling(&mock, "", keys);
        node.store(&["a"]);
        mock.expect("a", retried);
        mock.expect("a", rejected);
        assert_eq!(node.dead_once_drained(), ["a: rejected"]);
    }
}

#[test]
fn an_endpoint_that_is_down_is_tried_ever_more_slowly_and_costs_no_redelivery() {
    let mock = Mock::down();
    let node = Node::calling(&mock, "max_redeliveries = 0", "");
    let began = Instant::now();
    node.store(&["a", "b"]);
    until(|| node.broker.tally("WEBHOOK_FAILED") >= 9);
    // Eight waits that double from 1 ms, less their jitter.
    assert!(began.elapsed() > Duration::from_millis(200));
    mock.listen(None);
    mock.expect("a", 200);
    mock.expect("b", 200);
    node.assert_drained();
}

#[test]
fn an_endpoint_that_is_busy_or_unavailable_costs_no_redelivery() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "max_redeliveries = 0", "");
    node.store(&["a"]);
    for status in [503, 429, 200] {
        mock.expect("a", status);
    }
    node.assert_drained();
}

#[test]
fn retry_after_is_obeyed_up_to_the_longest_back_off_and_costs_no_redelivery() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "max_redeliveries = 0", "max_backoff = '200ms'");
    node.store(&["a"]);
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    let mut call = mock.next();
    for (status, when) in [(429, "86400"), (503, &tomorrow)] {
        call.answer_with(status, &[&format!("retry-after: {when}")], "");
        let next = mock.next();
        assert!(next.arrived - call.arrived >= Duration::from_millis(200));
        call = next;
    }
    call.answer(200);
    node.assert_drained();
}

#[test]
fn a_redirect_is_a_failure_that_says_so_and_shows_no_secret() {
    let (node, mock, elsewhere) = (Node::start(), Mock::start(), Mock::start());
    let webhook = format!(
        "url = 'http://{}/{{secret}}'\nurl_secret = 'hush'\ntoken = 'hush'\nbackoff = '1ms'",
        mock.address
    );
    node.define("max_redeliveries = 0", Some(&webhook)).unwrap();
    let events = node.watch("WEBHOOK_FAILED");
    node.store(&["a"]);
    let location = format!("location: http://{}/hush", elsewhere.address);
    mock.next().answer_with(307, &[&location], "hush");
    let event = node.text(&events);
    assert!(
        event.contains("307") && event.contains("redirects are not followed"),
        "{event}"
    );
    assert!(!event.contains("hush"), "{event}");
    assert_eq!(node.dead_once_drained(), ["a: redelivery-limit"]);
    assert!(elsewhere.is_idle());
}

#[test]
fn silence_a_closed_connection_and_nonsense_are_failures() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "max_redeliveries = 2", "timeout = '1s'");
    node.store(&["a"]);
    let _unanswered = mock.next();
    drop(mock.next());
    mock.next().write("220 mail.example ESMTP\r\n\r\n".into());
    assert_eq!(node.dead_once_drained(), ["a: redelivery-limit"]);
}

#[test]
fn a_success_stands_though_its_body_never_ends() {
    let mock = Mock::start();
    let node = Node::calling(&mock, "", "timeout = '1h'");
    node.store(&["a", "b"]);
    mock.next()
        .write("HTTP/1.1 200 OK\r\ncontent-length: 999999999999\r\n\r\nand".into());
    mock.expect("b", 200);
    node.assert_drained();
}

#[test]
fn others_flow_past_a_message_that_is_backing_off() {
    let (node, mock) = (Node::start(), Mock::start());
    let slow = "concurrency = 2\nbackoff = '1h'\nmax_backoff = '1h'";
    node.define(
        "",
        Some(&format!("url = 'http://{}'\n{slow}", mock.address)),
    )
    .unwrap();
    node.store(&["bad"]);
    mock.expect("bad", 500);
    node.store(&["a", "b"]);
    mock.expect("a", 200);
    mock.expect("b", 200);
}
