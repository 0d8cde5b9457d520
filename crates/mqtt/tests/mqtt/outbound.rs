//! From a message to the PUBLISH that one client receives.

use std::time::Duration;

use bumpalo::Bump;
use topicmesh_message::{Message, Origin, Property, Retention, SessionId, VpnId};
use topicmesh_mqtt::Property::{MaximumPacketSize, TopicAliasMaximum};
use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{
    Connect, Inbound, Outbound, PropertyList, Publish, Scratch, TooLarge, Version,
};
use topicmesh_topic::Topic;

use crate::notation::{frame, packet};
use crate::round_trip::plain_connect;

const BROKER_ALIAS_LIMIT: u16 = 4;
const SESSION: SessionId = SessionId(1);

struct Client(Outbound, Scratch);

impl Client {
    fn new(version: Version, properties: &[topicmesh_mqtt::Property<'_>]) -> Self {
        let properties: PropertyList = properties.iter().copied().collect();
        let connect = Connect {
            properties: properties.as_properties(),
            ..plain_connect(version)
        };
        let outbound = Outbound::new(&connect, BROKER_ALIAS_LIMIT);
        Self(outbound, Scratch::default())
    }

    fn deliver(&mut self, message: Message<'_>, ids: &[u32]) -> Result<Vec<u8>, TooLarge> {
        let mut out = Vec::new();
        let outcome = self
            .0
            .encode_head(&message, None, ids, &mut self.1, &mut out);
        assert_eq!(outcome.is_err(), out.is_empty());
        outcome.map(|()| [&out, message.payload].concat())
    }

    #[track_caller]
    fn assert_gets(&mut self, message: Message<'_>, notation: &str) {
        assert_eq!(self.deliver(message, &[]), Ok(packet(notation)));
    }
}

fn message(topic: &str) -> Message<'_> {
    Message {
        topic: Topic::new(topic).unwrap(),
        payload: &[],
        properties: &[],
        mode: topicmesh_message::Mode::Direct,
        retention: Retention::None,
        vpn: VpnId::DEFAULT,
        origin: Origin::Mqtt(SESSION),
    }
}

#[test]
fn properties_and_subscription_identifiers_reach_only_mqtt_5() {
    let message = Message {
        payload: &[0xff],
        properties: &[
            Property::User("k", "v"),
            Property::Text(false),
            Property::ContentType("x"),
            Property::ReplyTo(Topic::new("r").unwrap()),
            Property::CorrelationId(&[0]),
        ],
        ..message("t")
    };
    let v5 = "30 't' 1a 26 'k' 'v' 0100 03 'x' 08 'r' 09 '\0' 0b01 0b8001 ff";
    for (version, notation) in [(V3, "30 't' ff"), (V5, v5)] {
        let delivered = Client::new(version, &[]).deliver(message, &[1, 128]);
        assert_eq!(delivered, Ok(packet(notation)));
    }
}

#[test]
fn time_to_live_rounds_up_to_the_seconds_that_mqtt_can_count() {
    for (time, seconds) in [
        (Duration::from_millis(1), "00000001"),
        (Duration::from_secs(2), "00000002"),
        (Duration::MAX, "ffffffff"),
    ] {
        let message = Message {
            properties: &[Property::TimeToLive(time)],
            ..message("t")
        };
        Client::new(V5, &[]).assert_gets(message, &format!("30 't' 05 02{seconds}"));
    }
}

#[test]
fn topics_are_spelled_as_mqtt_allows() {
    let mut client = Client::new(V5, &[]);
    client.assert_gets(message("#P2P/v:n/1"), "30 '$P2P/v:n/1' 00");
    client.assert_gets(message("$SYS/*/>"), "30 '$SYS/*/>' 00");
    let from_broker = |topic| Message {
        origin: Origin::Broker,
        ..message(topic)
    };
    client.assert_gets(from_broker("c++/#1"), "30 'c%2B%2B/%231' 00");
    let event = Message {
        properties: &[Property::ReplyTo(Topic::new("#P2P/+").unwrap())],
        ..from_broker("#LOG/#")
    };
    client.assert_gets(event, "30 '$LOG/%23' 0b 08 '$P2P/%2B'");
}

#[test]
fn a_repeated_topic_is_sent_as_its_alias_and_the_oldest_alias_is_reused() {
    let mut client = Client::new(V5, &[TopicAliasMaximum(2)]);
    for (topic, notation) in [
        ("a", "30 'a' 03 230001"),
        ("a", "30 '' 03 230001"),
        ("b", "30 'b' 03 230002"),
        ("c", "30 'c' 03 230001"),
        ("b", "30 '' 03 230002"),
        ("a", "30 'a' 03 230002"),
    ] {
        client.assert_gets(message(topic), notation);
    }
}

#[test]
fn a_client_that_tracks_aliases_recovers_every_topic_within_both_limits() {
    for offered in [0, 1, 3, u16::MAX] {
        let mut client = Client::new(V5, &[TopicAliasMaximum(offered)]);
        let limit = offered.min(BROKER_ALIAS_LIMIT);
        let (mut inbound, arena) = (Inbound::new(VpnId::DEFAULT, SESSION, limit), Bump::new());
        for step in 0..1000 {
            let topic = format!("#P2P/{}", step * step / 7 % 6);
            let bytes = client.deliver(message(&topic), &[]).unwrap();
            let publish = Publish::decode(frame(&bytes), V5).unwrap();
            assert_eq!(inbound.message(&publish, &arena), Ok(message(&topic)));
        }
    }
}

#[test]
fn a_message_is_sent_exactly_when_it_fits_with_or_without_an_alias() {
    // Around these sizes an alias makes the property length and the remaining length grow.
    let payload = [0; 16_400];
    let properties = [Property::CorrelationId(&payload[..123])];
    for size in 16_240..16_260 {
        let message = Message {
            payload: &payload[..size],
            properties: &properties,
            ..message("t")
        };
        let plain = Client::new(V5, &[]).deliver(message, &[]).unwrap().len();
        for limit in plain - 2..plain + 8 {
            let offer = [MaximumPacketSize(limit as u32), TopicAliasMaximum(1)];
            match Client::new(V5, &offer).deliver(message, &[]) {
                Ok(bytes) => assert!(bytes.len() <= limit),
                Err(TooLarge) => assert!(plain > limit),
            }
        }
    }
}

#[test]
fn a_message_that_is_too_large_sets_no_alias() {
    let mut client = Client::new(V5, &[MaximumPacketSize(20), TopicAliasMaximum(1)]);
    let large = Message {
        payload: &[0; 20],
        ..message("t")
    };
    assert_eq!(client.deliver(large, &[]), Err(TooLarge));
    client.assert_gets(message("t"), "30 't' 03 230001");
}
