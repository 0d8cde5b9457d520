//! From a client's PUBLISH to a message.

use std::time::Duration;

use bumpalo::Bump;
use topicmesh_message::{Message, Origin, Property, Retention, SessionId, VpnId};
use topicmesh_mqtt::{Inbound, Publish, Reason, Version, Violation};
use topicmesh_topic::{MAX_BYTES, MAX_LEVELS, Topic};

use crate::notation::{frame, packet};

const ALIAS_LIMIT: u16 = 3;

fn inbound() -> Inbound {
    Inbound::new(VpnId(7), SessionId(9), ALIAS_LIMIT)
}

fn receive<'a>(
    inbound: &mut Inbound,
    arena: &'a Bump,
    notation: &str,
) -> Result<Message<'a>, Reason> {
    let bytes = arena.alloc_slice_copy(&packet(notation));
    let publish = Publish::decode(frame(bytes), Version::V5).expect(notation);
    inbound.message(&publish, arena).map_err(Violation::reason)
}

#[test]
fn a_message_keeps_its_properties_in_order_and_knows_its_origin() {
    let notation =
        "30 'a/b' 24 26 'k' '1' 0101 020000003c 03 'x' 08 'r' 09 '\0' 230001 26 'k' '2' ff";
    let expected = Message {
        mode: topicmesh_message::Mode::Direct,
        topic: Topic::new("a/b").unwrap(),
        payload: &[0xff],
        properties: &[
            Property::User("k", "1"),
            Property::Text(true),
            Property::TimeToLive(Duration::from_secs(60)),
            Property::ContentType("x"),
            Property::ReplyTo(Topic::new("r").unwrap()),
            Property::CorrelationId(&[0]),
            Property::User("k", "2"),
        ],
        retention: Retention::None,
        vpn: VpnId(7),
        origin: Origin::Mqtt(SessionId(9)),
    };
    assert_eq!(
        receive(&mut inbound(), &Bump::new(), notation),
        Ok(expected)
    );
}

#[test]
fn a_plain_message_borrows_everything_from_its_packet() {
    let (bytes, arena) = (packet("30 'a/b' ff"), Bump::new());
    let publish = Publish::decode(frame(&bytes), Version::V3).unwrap();
    let message = inbound().message(&publish, &arena).unwrap();
    assert_eq!(message.topic.as_str(), "a/b");
    assert_eq!(arena.allocated_bytes(), 0);
}

#[test]
fn reserved_topics_become_native_even_through_an_alias() {
    let (mut inbound, arena) = (inbound(), Bump::new());
    let first = receive(&mut inbound, &arena, "30 '$LOG/a' 0c 08 '$P2P/b' 230001").unwrap();
    assert_eq!(first.topic.as_str(), "#LOG/a");
    let reply_to = Property::ReplyTo(Topic::new("#P2P/b").unwrap());
    assert_eq!(first.properties, [reply_to]);
    let second = receive(&mut inbound, &arena, "30 '' 03 230001").unwrap();
    assert_eq!(second.topic, first.topic);
}

#[test]
fn an_alias_stands_for_the_topic_that_it_had_at_the_time() {
    let (mut inbound, arena) = (inbound(), Bump::new());
    let sent = [("a", 3), ("b", 1), ("", 3), ("c", 3), ("", 3), ("", 1)];
    let messages = sent.map(|(topic, alias)| {
        let notation = format!("30 '{topic}' 03 23{alias:04x}");
        receive(&mut inbound, &arena, &notation).unwrap()
    });
    let topics = messages.map(|message| message.topic.as_str());
    assert_eq!(topics, ["a", "b", "a", "c", "c", "b"]);
}

#[test]
fn what_a_client_may_not_publish_is_refused_with_its_reason() {
    for (notation, reason) in [
        ("30 'a' 03 230000", Reason::TOPIC_ALIAS_INVALID),
        ("30 'a' 03 230004", Reason::TOPIC_ALIAS_INVALID),
        ("30 '' 03 230001", Reason::PROTOCOL_ERROR),
        ("30 '' 03 230003", Reason::PROTOCOL_ERROR),
        ("30 '' 00", Reason::PROTOCOL_ERROR),
        ("30 'a' 02 0b01", Reason::PROTOCOL_ERROR),
        ("30 'a' 03 08 ''", Reason::PROTOCOL_ERROR),
        ("30 'a' 04 08 '#'", Reason::MALFORMED_PACKET),
        ("30 'a/+' 00", Reason::MALFORMED_PACKET),
        ("30 '#LOG/a' 00", Reason::MALFORMED_PACKET),
        ("30 'a\0' 00", Reason::MALFORMED_PACKET),
    ] {
        let (mut inbound, arena) = (inbound(), Bump::new());
        receive(&mut inbound, &arena, "30 'known' 03 230002").unwrap();
        let refusal = receive(&mut inbound, &arena, notation).err();
        assert_eq!(refusal, Some(reason), "{notation}");
    }
}

#[test]
fn a_topic_over_a_limit_is_an_invalid_name() {
    for topic in [&"a".repeat(MAX_BYTES + 1), &"/".repeat(MAX_LEVELS)] {
        let publish = Publish {
            topic,
            ..Publish::default()
        };
        let violation = inbound().message(&publish, &Bump::new()).unwrap_err();
        assert_eq!(violation.reason(), Reason::TOPIC_NAME_INVALID);
    }
}
