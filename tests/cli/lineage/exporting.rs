//! The `[tracing]` table, and collectors that misbehave.

use super::collector::Collector;
use super::serving;
use super::spans::client;
use crate::site::Site;

fn with_one_span() -> (Site, Collector) {
    let collector = Collector::start();
    let site = serving(&collector.table(1.0));
    site.emit("live/1", "", "");
    (site, collector)
}

#[test]
fn requests_are_otlp_json_with_the_headers_from_the_environment() {
    let (mut site, collector) = with_one_span();
    let request = collector.request();
    for line in [
        "POST /v1/traces HTTP/1.1",
        "content-type: application/json",
        "x-key: open sesame",
        "x-team: 7",
    ] {
        assert!(
            request.head.lines().any(|it| it == line),
            "{}",
            request.head
        );
    }
    let service = &request.body["resourceSpans"][0]["resource"]["attributes"][0];
    assert_eq!(service["key"], "service.name");
    request.answer("200 OK", "{}");
    let log = site.stop();
    assert!(
        !log.contains("sesame") && !log.contains("SPANS_DROPPED"),
        "{log}"
    );
}

#[test]
fn a_busy_collector_is_asked_again() {
    let (_site, collector) = with_one_span();
    let refused = collector.request().answer("503 Service Unavailable", "");
    assert_eq!(collector.spans(1)[0].0, refused[0].0);
}

#[test]
fn a_redirect_is_not_followed_and_a_refusal_is_not_repeated() {
    let ((mut site, collector), elsewhere) = (with_one_span(), Collector::start());
    let redirect = format!("307 Temporary Redirect\r\nlocation: {}", elsewhere.url());
    let partial = r#"{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}"#;
    for (head, body, why) in [
        (redirect.as_str(), "", "answered 307"),
        ("400 Bad Request", "", "answered 400"),
        ("200 OK", partial, "too old"),
    ] {
        collector.request().answer(head, body);
        let line = site.broker().stderr.wait_for("SPANS_DROPPED");
        assert!(line.contains("1 spans") && line.contains(why), "{line}");
        site.emit("live/next", "", "");
    }
    assert!(elsewhere.waiting().is_none());
}

#[test]
fn a_silent_collector_holds_up_nothing_and_every_lost_span_is_counted() {
    const MESSAGES: usize = 10_000;
    let collector = Collector::start();
    let mut site = serving(&collector.table(1.0));
    let (mut subscriber, mut publisher) = (client(&site, "sink"), client(&site, "source"));
    subscriber.subscribe("live/#");
    let topic = format!("live/{}", "x".repeat(1000));
    (0..MESSAGES).for_each(|_| publisher.publish(&topic, ""));
    (0..MESSAGES).for_each(|_| drop(subscriber.message()));
    site.broker().stderr.wait_for("not keeping up");
    drop((subscriber, publisher));
    let log = site.stop();
    let last = log
        .lines()
        .rfind(|it| it.contains("SPANS_DROPPED"))
        .unwrap();
    assert!(last.contains(&format!("total={}", 2 * MESSAGES)), "{last}");
}

#[test]
fn stopping_sends_what_is_left() {
    let (mut site, collector) = with_one_span();
    site.broker().signal("TERM");
    assert_eq!(collector.spans(1)[0].topic(), "live/1");
    site.broker().wait().succeeded();
}

#[test]
fn mistakes_in_the_table_are_explained() {
    let (site, collector) = (Site::new(), Collector::start());
    let table = collector.table(0.5);
    for (right, wrong, why) in [
        ("http://", "grpc://", "OTLP/HTTP address"),
        ("http://", "http://me:pw@", "headers_env"),
        ("0.5", "1.5", "from 0 to 1"),
        ("live/>", "live/#", "MQTT's wildcards"),
        ("\"orders/>\", \"live/>\"", "", "at least one filter"),
        (
            "sample_ratio = 0.5",
            "ca = \"ca.pem\"",
            "does not use https",
        ),
    ] {
        site.write("broker.toml", table.replace(right, wrong));
        site.run(&["check", "broker.toml"]).failed_saying(&[why]);
    }
    site.write("broker.toml", table);
    site.run(&["check", "broker.toml"]).succeeded();
    let unset = site.spawn_serve(&super::CONFIG).finish();
    unset.failed_saying(&["OTLP_HEADERS", "not set"]);
}
