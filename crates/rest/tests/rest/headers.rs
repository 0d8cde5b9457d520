//! The headers that Solace's clients send and expect.

use std::time::Duration;

use bumpalo::Bump;
use http::{HeaderMap, HeaderName, HeaderValue};
use topicmesh_message::{Message, Mode, Property, Retention, Scalar};
use topicmesh_rest::{Error, path_of, read_message, topic_at, write_headers};
use topicmesh_topic::Topic;

fn topic(text: &str) -> Topic<'_> {
    Topic::new(text).unwrap()
}

fn read<'a>(lines: &[&str], body: &'a [u8], arena: &'a Bump) -> Result<Message<'a>, Error> {
    let headers = HeaderMap::from_iter(lines.iter().map(|line| {
        let (name, value) = line.split_once(": ").unwrap();
        let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
        (name.parse::<HeaderName>().unwrap(), value)
    }));
    read_message(topic("t"), arena.alloc(headers), body, arena)
}

fn written(properties: &[Property<'_>]) -> Vec<String> {
    let (arena, mut headers) = (Bump::new(), HeaderMap::new());
    let message = Message {
        properties,
        ..read(&[], b"", &arena).unwrap()
    };
    write_headers(&message, &mut headers);
    let line = |(name, value): (_, &HeaderValue)| format!("{name}: {}", value.to_str().unwrap());
    headers.iter().map(line).collect()
}

#[test]
fn a_bare_request_is_a_persistent_message() {
    let arena = Bump::new();
    let message = read(
        &["Accept: */*", "Solace-Time-To-Live-In-ms: 0"],
        b"x",
        &arena,
    )
    .unwrap();
    assert_eq!(
        (message.mode, message.properties, message.payload),
        (Mode::Persistent, &[][..], &b"x"[..])
    );
}

#[test]
fn solace_headers_become_properties() {
    let arena = Bump::new();
    let lines = [
        "Solace-Delivery-Mode: Non-Persistent",
        "Solace-Time-To-Live-In-ms: 1500",
        "Solace-DMQ-Eligible: true",
        "Solace-Message-ID: ID:1",
        "Solace-Correlation-ID: a%FF",
        "Solace-Reply-To-Destination: /QUEUE/answers%2Feu",
        "Topicmesh-Retain: true",
        "Topicmesh-Delivery-Count: 7",
        "Topicmesh-Dead-Reason: forged",
        "Solace-User-Property-count: -3;type=int32",
        "Solace-User-Property-share: 100% a;b=c",
        "Solace-User-Property-town: Montréal ; Type = String",
    ];
    let message = read(&lines, b"", &arena).unwrap();
    assert_eq!(message.retention, Retention::Asked);
    assert_eq!(
        message.properties,
        [
            Property::NonPersistent,
            Property::TimeToLive(Duration::from_millis(1500)),
            Property::Label("ID:1"),
            Property::CorrelationId(b"a\xff"),
            Property::ReplyTo(topic("#P2P/QUE/answers/eu")),
            Property::Typed("count", Scalar::I32(-3)),
            Property::User("share", "100% a;b=c"),
            Property::User("town", "Montréal"),
        ]
    );
}

#[test]
fn a_body_is_text_if_its_type_says_so_and_it_is() {
    for (lines, body, expected) in [
        (&["Content-Type: text/csv"][..], &b"a"[..], true),
        (&["Content-Type: Application/JSON"], b"1", true),
        (&["Content-Type: a/b+xml; charset=\"UTF-8\""], b"a", true),
        (&["Content-Type: text/plain"], b"\xff", false),
        (&["Content-Type: text/plain;charset=utf-16"], b"a\0", false),
        (
            &["Content-Type: text/x", "Content-Encoding: br"],
            b"a",
            false,
        ),
        (&["Content-Type: application/octet-stream"], b"a", false),
        (&[], b"a", false),
    ] {
        let arena = Bump::new();
        let properties = read(lines, body, &arena).unwrap().properties;
        let is_text = properties.contains(&Property::Text(true));
        assert_eq!(is_text, expected, "{lines:?}");
    }
}

#[test]
fn a_bad_header_is_named_with_what_it_must_be() {
    for (lines, words) in [
        (&["Solace-Delivery-Mode: fast"][..], "mode` must be direct"),
        (&["Solace-Time-To-Live-In-ms: -1"], "ms` must be a whole"),
        (&["Solace-DMQ-Eligible: maybe"], "true or false"),
        (&["Topicmesh-Priority: 10"], "from 0 to 9"),
        (&["Idempotency-Key: "], "empty"),
        (&["Solace-Message-ID: %FF"], "UTF-8"),
        (&["Solace-Reply-To-Destination: a/b"], "/TOPIC/"),
        (&["Solace-Reply-To-Destination: /TOPIC/%00"], "valid topic"),
        (&["Solace-User-Property-n: 300; type=int8"], "`n` must be a"),
        (&["Solace-User-Property-n: 1; type=money"], "int8 to int64"),
        (&["Solace-Timestamp: 1"; 2], "more than once"),
        (&["Solace-Delivery-Mode: direct"; 2], "more than once"),
    ] {
        let error = read(lines, b"", &Bump::new()).unwrap_err().to_string();
        assert!(error.contains(words), "{lines:?}: {error}");
    }
}

#[test]
fn a_consumer_finds_a_property_by_its_name_and_can_learn_its_case() {
    assert_eq!(
        written(&[
            Property::Text(true),
            Property::DeliveryCount(2),
            Property::User("orderId", "a\r\nSet-Cookie: b; type=bool"),
            Property::Typed("n", Scalar::U8(1)),
            Property::User("traceparent", "00-ab-cd-01"),
        ]),
        [
            "topicmesh-topic: t",
            "solace-delivery-mode: persistent",
            "content-type: text/plain; charset=utf-8",
            "topicmesh-delivery-count: 2",
            "solace-user-property-orderid: a%0D%0ASet-Cookie: b%3B type=bool",
            "solace-user-property-n: 1; type=uint8",
            "traceparent: 00-ab-cd-01",
            "topicmesh-property-names: orderId,n",
        ]
    );
}

#[test]
fn a_path_cannot_lead_out_of_its_prefix() {
    for (name, path) in [
        ("a/b c?#", "/TOPIC/a/b%20c%3F%23"),
        ("#P2P/QUE/eu/orders", "/QUEUE/eu/orders"),
        ("../api/v1/apply", "/TOPIC/..%2Fapi%2Fv1%2Fapply"),
    ] {
        assert_eq!(path_of(topic(name)), path);
        assert_eq!(topic_at(path, &Bump::new()), Ok(topic(name)));
    }
}
