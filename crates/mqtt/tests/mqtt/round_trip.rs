//! Every packet, against its bytes as the standards lay them out.

use std::num::NonZeroU16;

use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::*;

use crate::notation::{decode, encode, packet};

const ID: NonZeroU16 = NonZeroU16::new(0x1234).unwrap();

#[track_caller]
fn assert_layout(value: Packet<'_>, version: Version, notation: &str) {
    assert_eq!(encode(value, version), packet(notation));
    assert_eq!(decode(&packet(notation), version), Ok(value));
}

fn list<const N: usize>(properties: [Property<'_>; N]) -> PropertyList {
    properties.into_iter().collect()
}

pub fn plain_connect(version: Version) -> Connect<'static> {
    Connect {
        version,
        clean_start: true,
        keep_alive: 60,
        properties: Properties::default(),
        client_id: "c",
        will: None,
        user_name: None,
        password: None,
    }
}

#[test]
fn connect() {
    let plain = |version| Packet::Connect(plain_connect(version));
    assert_layout(plain(V3), V3, "10 'MQTT' 04 02 003c 'c'");
    assert_layout(plain(V5), V5, "10 'MQTT' 05 02 003c 00 'c'");
}

#[test]
fn connect_with_a_will_and_credentials() {
    let will = Will {
        qos: QoS::ExactlyOnce,
        retain: true,
        properties: Properties::default(),
        topic: "gone",
        payload: b"bye",
    };
    let mut connect = Connect {
        clean_start: false,
        will: Some(will),
        user_name: Some("u"),
        password: Some(&[0, 0xff]),
        ..plain_connect(V3)
    };
    let v3 = "10 'MQTT' 04 f4 003c 'c' 'gone' 'bye' 'u' 000200ff";
    assert_layout(Packet::Connect(connect), V3, v3);

    let expiry = list([Property::SessionExpiryInterval(7)]);
    let delay = list([Property::WillDelayInterval(9)]);
    connect.version = V5;
    connect.properties = expiry.as_properties();
    connect.user_name = None;
    connect.will = Some(Will {
        properties: delay.as_properties(),
        ..will
    });
    let v5 = "10 'MQTT' 05 74 003c 05 1100000007 'c' 05 1800000009 'gone' 'bye' 000200ff";
    assert_layout(Packet::Connect(connect), V5, v5);
}

#[test]
fn connect_states_its_own_version() {
    for (notation, version) in [
        ("10 'MQIsdp' 03 02 003c 'c'", V3),
        ("14 'MQIsdp' 03 03 003c 'c'", V3),
        ("10 'MQTT' 04 02 003c 'c'", V3),
        ("10 'MQTT' 05 02 003c 00 'c'", V5),
    ] {
        let expected = Ok(Packet::Connect(plain_connect(version)));
        assert_eq!(decode(&packet(notation), V3), expected);
        assert_eq!(decode(&packet(notation), V5), expected);
    }
}

fn refusal(reason: Reason) -> Packet<'static> {
    Packet::ConnAck(ConnAck {
        reason,
        ..ConnAck::default()
    })
}

#[test]
fn connack() {
    let mut resumed = ConnAck {
        session_present: true,
        ..ConnAck::default()
    };
    assert_layout(Packet::ConnAck(resumed), V3, "20 01 00");
    let properties = list([Property::MaximumQoS(1)]);
    resumed.properties = properties.as_properties();
    assert_layout(Packet::ConnAck(resumed), V5, "20 01 00 02 2401");

    for (return_code, reason) in (1..).zip([0x84, 0x85, 0x88, 0x86, 0x87]) {
        let refusal = refusal(Reason(reason));
        assert_layout(refusal, V3, &format!("20 00 {return_code:02x}"));
        assert_layout(refusal, V5, &format!("20 00 {reason:02x} 00"));
    }
}

#[test]
fn an_older_brokers_refusal_of_mqtt_5_is_understood() {
    let expected = refusal(Reason::UNSUPPORTED_PROTOCOL_VERSION);
    assert_eq!(decode(&packet("20 00 01"), V5), Ok(expected));
}

#[test]
fn publish() {
    let mut publish = Publish {
        topic: "a/é",
        payload: &[0, 0xff],
        ..Publish::default()
    };
    assert_layout(Packet::Publish(publish), V3, "30 'a/é' 00ff");
    assert_layout(Packet::Publish(publish), V5, "30 'a/é' 00 00ff");
    (publish.qos, publish.id, publish.retain) = (QoS::AtLeastOnce, Some(ID), true);
    assert_layout(Packet::Publish(publish), V3, "33 'a/é' 1234 00ff");
    (publish.qos, publish.duplicate, publish.payload) = (QoS::ExactlyOnce, true, &[]);
    let ids = list([1, 128].map(Property::SubscriptionIdentifier));
    publish.properties = ids.as_properties();
    assert_layout(Packet::Publish(publish), V5, "3d 'a/é' 1234 05 0b01 0b8001");
}

#[test]
fn acknowledgements_leave_off_what_they_can() {
    let why = list([Property::ReasonString("why")]);
    for (kind, first, reason) in [
        (AckKind::PubAck, "40", 0x10),
        (AckKind::PubRec, "50", 0x97),
        (AckKind::PubRel, "62", 0x92),
        (AckKind::PubComp, "70", 0x92),
    ] {
        let mut ack = Ack::new(kind, ID, Reason::SUCCESS);
        assert_layout(Packet::Ack(ack), V3, &format!("{first} 1234"));
        assert_layout(Packet::Ack(ack), V5, &format!("{first} 1234"));
        let in_full = packet(&format!("{first} 1234 00 00"));
        assert_eq!(decode(&in_full, V5), Ok(Packet::Ack(ack)));

        ack.reason = Reason(reason);
        let head = format!("{first} 1234 {reason:02x}");
        assert_layout(Packet::Ack(ack), V5, &head);
        ack.properties = why.as_properties();
        assert_layout(Packet::Ack(ack), V5, &format!("{head} 06 1f 'why'"));
    }
}

#[test]
fn subscribe() {
    let all = SubscribeOptions {
        qos: QoS::ExactlyOnce,
        no_local: true,
        retain_as_published: true,
        retain_handling: RetainHandling::Never,
    };
    let qos_1 = SubscribeOptions {
        qos: QoS::AtLeastOnce,
        ..SubscribeOptions::default()
    };
    let id = list([Property::SubscriptionIdentifier(7)]);
    for (version, options, properties, notation) in [
        (V3, qos_1, list([]), "82 1234 'a/+' 01 '#' 00"),
        (V5, all, id, "82 1234 02 0b07 'a/+' 2e '#' 00"),
    ] {
        let requests = [("a/+", options), ("#", SubscribeOptions::default())];
        let filters = FilterList::to_subscribe(requests);
        assert!(filters.as_filters().iter().eq(requests));
        let subscribe = Subscribe {
            id: ID,
            properties: properties.as_properties(),
            filters: filters.as_filters(),
        };
        assert_layout(Packet::Subscribe(subscribe), version, notation);
    }
}

#[test]
fn unsubscribe() {
    let list = FilterList::to_unsubscribe(["a/+", "#"]);
    let filters = list.as_filters();
    assert!(filters.iter().map(|(filter, _)| filter).eq(["a/+", "#"]));
    let unsubscribe = Packet::Unsubscribe(Unsubscribe {
        id: ID,
        properties: Properties::default(),
        filters,
    });
    assert_layout(unsubscribe, V3, "a2 1234 'a/+' '#'");
    assert_layout(unsubscribe, V5, "a2 1234 00 'a/+' '#'");
}

fn answer(reasons: &[u8]) -> SubAck<'_> {
    SubAck {
        id: ID,
        properties: Properties::default(),
        reasons,
    }
}

#[test]
fn suback_and_unsuback() {
    assert_layout(Packet::SubAck(answer(&[2, 0x80])), V3, "90 1234 02 80");
    assert_layout(Packet::SubAck(answer(&[2, 0x87])), V5, "90 1234 00 02 87");
    assert_layout(Packet::UnsubAck(answer(&[])), V3, "b0 1234");
    assert_layout(Packet::UnsubAck(answer(&[0, 0x11])), V5, "b0 1234 00 00 11");
}

#[test]
fn ping_and_disconnect() {
    let mut disconnect = Disconnect::default();
    for version in [V3, V5] {
        assert_layout(Packet::PingReq, version, "c0");
        assert_layout(Packet::PingResp, version, "d0");
        assert_layout(Packet::Disconnect(disconnect), version, "e0");
    }
    disconnect.reason = Reason::SESSION_TAKEN_OVER;
    assert_layout(Packet::Disconnect(disconnect), V5, "e0 8e");
    let why = list([Property::ReasonString("why")]);
    disconnect.properties = why.as_properties();
    assert_layout(Packet::Disconnect(disconnect), V5, "e0 8e 06 1f 'why'");
}

#[test]
fn mqtt_3_gets_only_what_it_has_room_for() {
    let why = list([Property::ReasonString("why")]);
    let (reason, properties) = (Reason::QUOTA_EXCEEDED, why.as_properties());
    let ack = Ack {
        properties,
        ..Ack::new(AckKind::PubAck, ID, reason)
    };
    for (value, notation) in [
        (refusal(reason), "20 00 03"),
        (Packet::Ack(ack), "40 1234"),
        (Packet::SubAck(answer(&[1, 0x97])), "90 1234 01 80"),
        (Packet::UnsubAck(answer(&[0x11])), "b0 1234"),
        (Packet::Disconnect(Disconnect { reason, properties }), "e0"),
    ] {
        assert_eq!(encode(value, V3), packet(notation));
    }
}

#[test]
fn every_property_has_the_standards_identifier_and_type() {
    use Property::*;
    let (connect, will) = (
        "10 'MQTT' 05 02 003c @ 'c'",
        "10 'MQTT' 05 06 003c 00 'c' @ 't' ''",
    );
    let (connack, publish) = ("20 00 00 @", "30 't' @");
    for (place, property, notation) in [
        (publish, PayloadFormatIndicator(true), "01 01"),
        (publish, MessageExpiryInterval(0x0102_0304), "02 01020304"),
        (publish, ContentType("x"), "03 'x'"),
        (publish, ResponseTopic("x"), "08 'x'"),
        (publish, CorrelationData(&[0xff]), "09 0001ff"),
        (publish, SubscriptionIdentifier(0x0fff_ffff), "0b ffffff7f"),
        (connect, SessionExpiryInterval(1), "11 00000001"),
        (connack, AssignedClientIdentifier("x"), "12 'x'"),
        (connack, ServerKeepAlive(1), "13 0001"),
        (connect, AuthenticationMethod("x"), "15 'x'"),
        (connack, AuthenticationData(&[0xff]), "16 0001ff"),
        (connect, RequestProblemInformation(false), "17 00"),
        (will, WillDelayInterval(1), "18 00000001"),
        (connect, RequestResponseInformation(true), "19 01"),
        (connack, ResponseInformation("x"), "1a 'x'"),
        (connack, ServerReference("x"), "1c 'x'"),
        (connack, ReasonString("x"), "1f 'x'"),
        (connect, ReceiveMaximum(1), "21 0001"),
        (connect, TopicAliasMaximum(1), "22 0001"),
        (publish, TopicAlias(1), "23 0001"),
        (connack, MaximumQoS(1), "24 01"),
        (connack, RetainAvailable(true), "25 01"),
        (will, User(("k", "")), "26 'k' ''"),
        (connect, MaximumPacketSize(1), "27 00000001"),
        (connack, WildcardSubscriptionAvailable(true), "28 01"),
        (connack, SubscriptionIdentifierAvailable(true), "29 01"),
        (connack, SharedSubscriptionAvailable(true), "2a 01"),
    ] {
        let length = crate::notation::bytes(notation).len();
        let bytes = packet(&place.replace('@', &format!("{length:02x} {notation}")));
        let decoded = decode(&bytes, V5).expect(notation);
        let properties = match decoded {
            Packet::Connect(c) => c.will.map_or(c.properties, |will| will.properties),
            Packet::ConnAck(connack) => connack.properties,
            Packet::Publish(publish) => publish.properties,
            other => panic!("{other:?}"),
        };
        assert_eq!(properties.iter().collect::<Vec<_>>(), [property]);
        assert_eq!(properties, list([property]).as_properties());
    }
}

#[test]
fn an_explanation_is_a_reason_string_cut_to_fit_its_field() {
    let explained = |why: &str, version| {
        let mut out = Vec::new();
        refusal(Reason::NOT_AUTHORIZED).encode_explained(why, version, &mut out);
        out
    };
    assert_eq!(explained("why", V3), packet("20 00 05"));
    assert_eq!(explained("why", V5), packet("20 00 87 06 1f 'why'"));
    let long = explained(&"é".repeat(MAX_FIELD_BYTES), V5);
    let Ok(Packet::ConnAck(connack)) = decode(&long, V5) else {
        panic!("not a valid CONNACK");
    };
    let length = connack.properties.reason_string().map(str::len);
    assert_eq!(length, Some(MAX_FIELD_BYTES - 1));
}
