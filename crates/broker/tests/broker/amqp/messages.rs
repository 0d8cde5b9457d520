//! What a message keeps on its way to and from MQTT.

use serde_json::json;
use topicmesh_amqp::composite::*;
use topicmesh_amqp::fault::MESSAGE_SIZE_EXCEEDED;
use topicmesh_amqp::field::{Built, Symbol};
use topicmesh_message::Scalar;
use topicmesh_mqtt::{Property, QoS, Version};

use super::terms::{encoded, section, tagged};
use super::{Terms, text};
use crate::node::Node;

#[test]
fn a_request_from_amqp_is_answered_from_mqtt_on_a_temporary_queue() {
    let node = Node::start();
    let mut service = node.subscriber("ask");
    let (mut peer, replies) = node.receiving(Terms::default());
    let (sender, id) = (peer.sender("topic://ask").unwrap(), Built::of(&7u64));
    let properties = encoded(&Properties {
        reply_to: Some(&peer.addresses[&replies]),
        correlation_id: id.value(),
        ..Properties::default()
    });
    peer.send(sender, &[properties, text("question")].concat())
        .unwrap();

    let request = service.message();
    let (mut topic, mut echoed) = ("", Vec::new());
    for property in request.properties.as_properties().iter() {
        match property {
            Property::ResponseTopic(it) => topic = it,
            Property::CorrelationData(_) => echoed.push(property),
            _ => {}
        }
    }
    service.persist_with(topic, "answer", &echoed);
    let reply = peer.next(replies);
    assert_eq!(
        (reply.text(), reply.sections().properties.correlation_id),
        ("answer", id.value())
    );
}

/// The MQTT client's decoder refuses whatever the standard forbids.
#[test]
fn awkward_properties_reach_mqtt_in_valid_packets_and_amqp_as_they_were() {
    let node = Node::with_queue(json!({}));
    let mut consumers = [
        node.subscriber("t"),
        node.consumer("q"),
        node.speaking(Version::V3),
    ];
    consumers[2].subscribe_at("t", QoS::AtLeastOnce);
    let (mut peer, link) = node.receiving("topic://t");
    let sender = peer.sender("topic://t").unwrap();
    for awkward in [
        "a\0b",
        "\u{1}\r\n\u{7f}\u{ffff}",
        "+/#",
        &"\0".repeat(20_000),
        &"é".repeat(32_000),
    ] {
        let (id, list) = (
            Built::of(&awkward),
            Built::of(&Header {
                ttl: Some(1),
                ..Header::default()
            }),
        );
        let standard = Properties {
            message_id: id.value(),
            correlation_id: id.value(),
            subject: Some(awkward),
            reply_to: Some("topic://a/+/#"),
            content_type: Some(Symbol(awkward)),
            content_encoding: Some(Symbol(awkward)),
            group_id: Some(awkward),
            ..Properties::default()
        };
        let own = Built::map(|map| {
            map.entry(&awkward, &awkward);
            map.entry(&"", &Scalar::Null);
            map.entry(&"nul", &Scalar::Char('\0'));
            map.entry(&"nan", &Scalar::F64(f64::NAN.to_bits()));
            map.entry(&"bytes", &&[0u8, 255][..]);
            map.entry(&"list", &list.value());
            map.entry(&"count", &Scalar::I16(-7));
        });
        let own = section(APPLICATION_PROPERTIES, &own.value());
        peer.send(
            sender,
            &[encoded(&standard), own.clone(), text("body")].concat(),
        )
        .unwrap();
        for consumer in &mut consumers {
            let (message, is_new) = (consumer.take(1).remove(0), consumer.version == Version::V5);
            assert_eq!(
                (message.text(), message.user_property("count")),
                ("body", is_new.then_some("-7"))
            );
        }
        let letter = peer.next(link);
        assert_eq!(
            (
                letter.sections().properties,
                letter.sections().application_properties.encoded
            ),
            (standard, &own[..])
        );
    }
}

#[test]
fn a_structured_body_reaches_mqtt_as_json() {
    let node = Node::start();
    let (mut consumer, mut peer) = (node.subscriber("t"), node.peer());
    let (sender, body) = (
        peer.sender("topic://t").unwrap(),
        Built::map(|it| it.entry(&"a\"", &7u32)),
    );
    peer.post_settled(sender, &section(VALUE, &body.value()));
    assert_eq!(consumer.message().text(), r#"{"a\"":7}"#);
}

#[test]
fn a_property_that_mqtt_could_not_carry_escaped_is_refused() {
    let node = Node::start();
    let mut peer = node.peer();
    let sender = peer.sender("topic://t").unwrap();
    peer.send(sender, &tagged(&"\0".repeat(30_000)))
        .unwrap_err()
        .is(MESSAGE_SIZE_EXCEEDED, "properties");
}
