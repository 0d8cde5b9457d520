//! Packets that break the standard, and the reason that each is given.

use topicmesh_mqtt::Version::{V3, V5};
use topicmesh_mqtt::{Connect, Frame, Packet, Reason, Version};

use crate::notation::{decode, frame, packet};

const MALFORMED: Reason = Reason::MALFORMED_PACKET;
const PROTOCOL: Reason = Reason::PROTOCOL_ERROR;

/// Each packet is refused with `reason`, in a message that mentions `cause`.
#[track_caller]
fn assert_refused(version: Version, reason: Reason, cause: &str, notations: &[&str]) {
    for notation in notations {
        let violation = decode(&packet(notation), version).expect_err(notation);
        assert_eq!(violation.reason(), reason, "{notation}: {violation}");
        let message = violation.to_string();
        assert!(message.contains(cause), "{notation}: {message}");
    }
}

/// One of each packet in which no field is optional or open-ended.
const RIGID: [(Version, &str); 9] = [
    (V3, "10 'MQTT' 04 c6 003c 'c' 't' 'will' 'u' 'p'"),
    (
        V5,
        "10 'MQTT' 05 c6 003c 03 210001 'c' 02 0101 't' 'will' 'u' 'p'",
    ),
    (V3, "20 00 00"),
    (V3, "40 0001"),
    (V3, "62 0001"),
    (V5, "82 0001 02 0b01 'a' 00"),
    (V5, "a2 0001 00 'a'"),
    (V5, "c0"),
    (V3, "e0"),
];

#[test]
fn a_body_that_is_cut_short_or_runs_on_is_refused() {
    for (version, notation) in RIGID {
        let bytes = packet(notation);
        let Frame { first_byte, body } = frame(&bytes);
        let decodes = |body| Packet::decode(Frame { first_byte, body }, version).is_ok();
        let longer = [body, &[0]].concat();
        assert!(decodes(body) && !decodes(&longer), "{notation}");
        for cut in 0..body.len() {
            assert!(!decodes(&body[..cut]), "{notation} cut at {cut}");
        }
    }
}

#[test]
fn reserved_types_and_flags_are_malformed() {
    for (version, notation) in RIGID {
        for flag in [1, 2, 4, 8] {
            let mut bytes = packet(notation);
            bytes[0] ^= flag;
            let reason = decode(&bytes, version).unwrap_err().reason();
            assert_eq!(reason, MALFORMED, "{bytes:02x?}");
        }
    }
    assert_refused(V5, MALFORMED, "reserved", &["00", "f1"]);
    assert_refused(V5, PROTOCOL, "AUTH", &["f0"]);
}

#[test]
fn connect_flags_must_be_consistent() {
    assert_refused(V3, MALFORMED, "reserved", &["10 'MQTT' 04 03 003c 'c'"]);
    let no_will = ["10 'MQTT' 04 0a 003c 'c'", "10 'MQTT' 04 22 003c 'c'"];
    assert_refused(V3, MALFORMED, "without a will", &no_will);
    assert_refused(V3, MALFORMED, "QoS", &["10 'MQTT' 04 1e 003c 'c' 't' ''"]);
    assert_refused(V3, MALFORMED, "password", &["10 'MQTT' 04 42 003c 'c' 'p'"]);
    let no_method = ["10 'MQTT' 05 02 003c 03 16 '' 'c'"];
    assert_refused(V5, PROTOCOL, "without a method", &no_method);
}

#[test]
fn an_unknown_protocol_is_refused_in_the_layout_that_it_claims() {
    let unsupported = Reason::UNSUPPORTED_PROTOCOL_VERSION;
    for (notation, reason, layout) in [
        ("10 'MQTT' 03 02 003c 'c'", unsupported, Some(V3)),
        ("10 'MQIsdp' 04 02 003c 'c'", unsupported, Some(V3)),
        ("10 'MQTT' 06 02 003c 00 'c'", unsupported, Some(V5)),
        ("10 'AMQP' 04 02 003c 'c'", MALFORMED, None),
    ] {
        assert_refused(V5, reason, "protocol", &[notation]);
        assert_eq!(Connect::claimed_version(frame(&packet(notation))), layout);
    }
}

#[test]
fn a_client_identifier_is_required_where_none_can_be_assigned() {
    let refused = [
        "10 'MQIsdp' 03 02 003c ''",
        "10 'MQTT' 04 00 003c ''",
        "10 'MQTT' 05 02 003c 00 'a\0'",
    ];
    let reason = Reason::CLIENT_IDENTIFIER_NOT_VALID;
    assert_refused(V5, reason, "client identifier", &refused);
    for notation in ["10 'MQTT' 04 02 003c ''", "10 'MQTT' 05 00 003c 00 ''"] {
        assert!(decode(&packet(notation), V5).is_ok(), "{notation}");
    }
}

#[test]
fn publish_flags_must_be_consistent() {
    assert_refused(V3, MALFORMED, "QoS is above 2", &["36 't' 0001"]);
    assert_refused(V3, MALFORMED, "DUP", &["38 't'"]);
}

#[test]
fn a_packet_identifier_is_never_zero() {
    let zero = ["32 't' 0000", "40 0000", "82 0000 'a' 00", "a2 0000 'a'"];
    assert_refused(V3, PROTOCOL, "identifier is 0", &zero);
}

#[test]
fn strings_are_utf8_without_control_characters() {
    let stray_overlong_surrogate = ["30 0001ff", "30 0002c080", "a2 0001 0003eda080"];
    assert_refused(V3, MALFORMED, "UTF-8", &stray_overlong_surrogate);
    let controls = ["30 't' 04 03 '\0'", "30 't' 08 26 '' '\u{ffff}'"];
    assert_refused(V5, MALFORMED, "control character", &controls);
}

#[test]
fn properties_must_be_known_whole_and_in_their_place() {
    assert_refused(
        V5,
        MALFORMED,
        "unknown",
        &["30 't' 02 0000", "e0 00 02 7f00"],
    );
    let cut = ["30 't'", "30 't' 03 0101", "30 't' 02 2300 01"];
    assert_refused(V5, MALFORMED, "past the end", &cut);
    let misplaced = [
        "30 't' 05 1100000001",
        "10 'MQTT' 05 06 003c 00 'c' 03 230001 't' ''",
        "a2 0001 02 0b01 'a'",
        "40 0001 00 02 0101",
    ];
    assert_refused(V5, MALFORMED, "does not belong", &misplaced);
}

#[test]
fn properties_must_be_single_and_in_range() {
    let twice = ["30 't' 04 0101 0101", "82 0001 04 0b01 0b02 'a' 00"];
    assert_refused(V5, PROTOCOL, "twice", &twice);
    assert_refused(V5, PROTOCOL, "0 or 1", &["30 't' 02 0102"]);
    let zero = [
        "82 0001 02 0b00 'a' 00",
        "10 'MQTT' 05 02 003c 03 210000 'c'",
        "10 'MQTT' 05 02 003c 05 2700000000 'c'",
    ];
    assert_refused(V5, PROTOCOL, "positive", &zero);
}

#[test]
fn a_request_needs_a_filter_and_valid_options() {
    assert_refused(V5, PROTOCOL, "no filter", &["82 0001 00", "a2 0001 00"]);
    assert_refused(V3, MALFORMED, "reserved", &["82 0001 'a' 04"]);
    assert_refused(V5, MALFORMED, "reserved", &["82 0001 00 'a' 00 'b' 40"]);
    assert_refused(V5, MALFORMED, "QoS", &["82 0001 00 'a' 03"]);
    assert_refused(V5, PROTOCOL, "retain handling", &["82 0001 00 'a' 30"]);
}

#[test]
fn a_reason_code_must_suit_its_packet() {
    let unsuited = ["40 0001 92", "50 0001 01", "62 0001 10", "70 0001 80"];
    assert_refused(V5, PROTOCOL, "reason code", &unsuited);
    assert_refused(V3, MALFORMED, "return code", &["20 00 06", "90 0001 87"]);
    assert_refused(V3, MALFORMED, "last field", &["b0 0001 00"]);
}
