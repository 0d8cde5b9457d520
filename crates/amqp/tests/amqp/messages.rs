use std::time::Duration;

use bumpalo::Bump;
use serde_amqp::Value as Theirs;
use topicmesh_amqp::composite::{Header, Properties};
use topicmesh_amqp::fault::{
    DECODE_ERROR, INVALID_FIELD, MESSAGE_SIZE_EXCEEDED, UNAUTHORIZED_ACCESS,
};
use topicmesh_amqp::field::{Built, Timestamp};
use topicmesh_amqp::{Address, Envelope, Fault, Sections, read_message};
use topicmesh_message::{Message, Mode, Origin, Property, Retention, Scalar, VpnId};
use topicmesh_topic::Topic;

use crate::connection::Rig;
use crate::values::{described, encode};

pub const NOW: u64 = 1_000_000;

pub fn plain<'a>(payload: &'a [u8], properties: &'a [Property<'a>]) -> Message<'a> {
    Message {
        topic: Topic::new("a/b").unwrap(),
        payload,
        properties,
        mode: Mode::Persistent,
        retention: Retention::None,
        vpn: VpnId::DEFAULT,
        origin: Origin::Http,
    }
}

/// As it comes by the anonymous relay from the user `ada`.
fn receive<'a>(bytes: &'a [u8], arena: &'a Bump) -> Result<Message<'a>, Fault> {
    let envelope = Envelope {
        target: None,
        is_settled: false,
        user: Some("ada"),
        now: NOW,
        max_size: 1000,
        vpn: VpnId::DEFAULT,
        origin: Origin::Http,
    };
    read_message(&Sections::read(bytes)?, &envelope, arena)
}

fn send<'a>(message: &Message<'_>, arena: &'a Bump) -> &'a [u8] {
    let mut rig = Rig::new(arena, 1 << 20, 1);
    let link = rig.attach(true);
    rig.deliver(link, message, 0)[0].payload
}

fn with_body(properties: Properties<'_>, body: &[Theirs]) -> Vec<u8> {
    let properties = Built::of(&Properties {
        to: properties.to.or(Some("topic://a/b")),
        ..properties
    });
    [
        properties.value().encoded,
        &Vec::from_iter(body.iter().flat_map(encode)),
    ]
    .concat()
}

#[test]
fn every_property_of_another_protocol_survives_amqp() {
    let properties = [
        Property::Text(true),
        Property::Priority(7),
        Property::TimeToLive(Duration::from_millis(1500)),
        Property::ReplyTo(Topic::new("#P2P/QUE/replies").unwrap()),
        Property::CorrelationId(b"ID:AMQP_ULONG:7"),
        Property::Label("ID:AMQP_UUID:00112233-4455-6677-8899-aabbccddeeff"),
        Property::Subject("order"),
        Property::ContentType("text/csv"),
        Property::ContentEncoding("identity"),
        Property::Timestamp(5),
        Property::PartitionKey("k"),
        Property::NonPersistent,
        Property::User("orderId", "é\n"),
        Property::Typed("size", Scalar::I16(-2)),
        Property::Typed("ratio", Scalar::F32(0.5_f32.to_bits())),
    ];
    let (arena, message) = (Bump::new(), plain("café".as_bytes(), &properties));
    let bytes = send(&message, &arena);
    assert_eq!(
        Sections::read(bytes)
            .unwrap()
            .properties
            .correlation_id
            .scalar(),
        Some(Scalar::U64(7))
    );
    let back = receive(bytes, &arena).unwrap();
    assert_eq!(
        (back.topic, back.payload, back.mode),
        (message.topic, message.payload, message.mode)
    );
    for property in properties {
        assert!(
            back.properties.contains(&property),
            "{property:?} is not in {back:?}"
        );
    }
}

#[test]
fn other_protocols_get_bytes_or_json_and_amqp_gets_what_was_sent() {
    let data = |bytes: &[u8]| described(0x75, Theirs::Binary(bytes.to_vec().into()));
    let sequence = |number| described(0x76, Theirs::List(vec![Theirs::Int(number)]));
    let map = [(
        Theirs::Int(1),
        Theirs::List(vec![
            Theirs::Null,
            Theirs::Binary(vec![255].into()),
            Theirs::String("\"".into()),
        ]),
    )];
    let footer = described(0x78, Theirs::Map(Default::default()));
    for (body, payload) in [
        (vec![], &b""[..]),
        (vec![data(b"ab")], b"ab"),
        (vec![data(b"ab"), footer.clone()], b"ab"),
        (vec![data(b""), data(b"ab"), data(b"c")], b"abc"),
        (vec![described(0x77, Theirs::Null)], b""),
        (
            vec![described(0x77, Theirs::String("text".into()))],
            b"text",
        ),
        (vec![described(0x77, Theirs::Long(-7))], b"-7"),
        (
            vec![
                described(0x77, Theirs::Map(map.into_iter().collect())),
                footer,
            ],
            br#"{"1":[null,"/w==","\""]}"#,
        ),
        (vec![sequence(1), sequence(2)], b"[1,2]"),
    ] {
        let (arena, bare) = (Bump::new(), with_body(Properties::default(), &body));
        let message = receive(&bare, &arena).unwrap();
        assert_eq!(message.payload, payload, "{body:?}");
        assert!(send(&message, &arena).ends_with(&bare), "{body:?}");
    }
}

#[test]
fn a_publisher_cannot_forge_the_brokers_annotations() {
    let entries = [
        ("x-opt-topic", Theirs::String("x".into())),
        ("x-opt-dead-reason", Theirs::String("x".into())),
        ("x-opt-jms-msg-type", Theirs::Byte(5)),
    ];
    let annotations = described(
        0x72,
        Theirs::Map(
            entries
                .map(|(key, value)| (Theirs::Symbol(key.into()), value))
                .into_iter()
                .collect(),
        ),
    );
    let (arena, bytes) = (
        Bump::new(),
        [encode(&annotations), with_body(Properties::default(), &[])].concat(),
    );
    let delivered = Sections::read(send(&receive(&bytes, &arena).unwrap(), &arena))
        .unwrap()
        .annotations;
    assert_eq!(delivered.get("x-opt-topic").unwrap().text(), Some("a/b"));
    assert_eq!(delivered.get("x-opt-dead-reason"), None);
    assert_eq!(
        delivered.get("x-opt-jms-msg-type").unwrap().scalar(),
        Some(Scalar::I8(5))
    );
}

#[test]
fn a_dead_message_loses_the_expiry_that_jms_would_discard_it_for() {
    let arena = Bump::new();
    let bytes = with_body(
        Properties {
            absolute_expiry_time: Some(Timestamp(5)),
            subject: Some("s"),
            ..Properties::default()
        },
        &[],
    );
    let message = receive(&bytes, &arena).unwrap();
    let kept = message
        .properties
        .iter()
        .copied()
        .filter(|it| !matches!(it, Property::TimeToLive(_)));
    let properties = Vec::from_iter(kept.chain([Property::DeadReason("expired")]));
    let delivered = Sections::read(send(
        &Message {
            properties: &properties,
            ..message
        },
        &arena,
    ))
    .unwrap()
    .properties;
    assert_eq!(
        (delivered.absolute_expiry_time, delivered.subject),
        (None, Some("s"))
    );
}

#[test]
fn a_bad_message_gets_the_fitting_condition() {
    let (none, text) = (
        Properties::default(),
        described(0x77, Theirs::String("x".into())),
    );
    let header = Built::of(&Header::default()).value().encoded.to_vec();
    for (bytes, condition) in [
        (header.clone(), INVALID_FIELD),
        (
            with_body(
                Properties {
                    to: Some("topic://a\n"),
                    ..none
                },
                &[],
            ),
            INVALID_FIELD,
        ),
        (
            with_body(
                Properties {
                    user_id: Some(b"eve"),
                    ..none
                },
                &[],
            ),
            UNAUTHORIZED_ACCESS,
        ),
        (
            with_body(
                none,
                &[described(0x77, Theirs::List(vec![Theirs::Null; 300]))],
            ),
            MESSAGE_SIZE_EXCEEDED,
        ),
        (with_body(none, &[text.clone(), text]), DECODE_ERROR),
        (
            with_body(none, &[described(0x75, Theirs::Int(1))]),
            DECODE_ERROR,
        ),
        ([with_body(none, &[]), header].concat(), DECODE_ERROR),
    ] {
        assert_eq!(
            receive(&bytes, &Bump::new()).unwrap_err().condition,
            condition,
            "{bytes:x?}"
        );
    }
}

#[test]
fn an_address_is_a_queue_unless_something_says_topic() {
    for (text, says_topic, address) in [
        ("orders", false, Address::Queue("orders")),
        ("orders", true, Address::Topic("orders")),
        ("TOPIC://a/>", false, Address::Topic("a/>")),
        ("queue://a/b", true, Address::Queue("a/b")),
        ("topic://#P2P/QUE/a", true, Address::Queue("a")),
        ("queue://#P2P/v:n/1", false, Address::Topic("#P2P/v:n/1")),
        ("#DEAD_MSG_QUEUE", false, Address::Queue("#DEAD_MSG_QUEUE")),
    ] {
        assert_eq!(Address::parse(text, says_topic), address);
    }
}
