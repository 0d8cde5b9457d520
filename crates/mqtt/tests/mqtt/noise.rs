//! Damaged packets never cause a panic, and whatever is accepted can be sent on.

use bumpalo::Bump;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use topicmesh_message::{SessionId, VpnId};
use topicmesh_mqtt::{Frame, Inbound, Outbound, Packet, Publish, Scratch, Split, Version};

use crate::notation::{bytes, decode, encode, frame};
use crate::round_trip::plain_connect;

/// Valid packets without their remaining length, so that damage reaches past the framing.
const SEEDS: &[&str] = &[
    "10 'MQTT' 04 c6 003c 'c' 't' 'will' 'u' 'p'",
    "10 'MQTT' 05 c6 003c 08 220002 2700000040 'c' 02 0101 't' 'will' 'u' 'p'",
    "20 00 00 06 2401 12 'c'",
    "30 'a/é' 00 ff",
    "32 '$P2P/a' 0001 15 230001 08 'r' 26 'k' 'v' 0200000001 0101 ff",
    "40 0001 10 04 1f 'x'",
    "62 0001",
    "82 0001 02 0b01 '$share/g/+' 01 '#' 2e",
    "90 0001 00 01 80",
    "a2 0001 00 'a/+'",
    "b0 0001 00 11",
    "e0 04 05 1100000001",
];

/// A seed with a few bytes changed, added or taken out.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![0..4_u8, any::<u8>()];
    let edit = (any::<Index>(), 0..2_usize, prop::option::of(byte));
    (select(SEEDS), prop::collection::vec(edit, 0..3)).prop_map(|(seed, edits)| {
        let mut bytes = bytes(seed);
        for (at, removed, added) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..at + removed, added);
        }
        bytes
    })
}

fn assert_relayed_intact(publish: &Publish<'_>) {
    let (mut inbound, arena) = (Inbound::new(VpnId::DEFAULT, SessionId(1), 2), Bump::new());
    let Ok(message) = inbound.message(publish, &arena) else {
        return;
    };
    let mut out = Vec::new();
    Outbound::new(&plain_connect(Version::V5), 0)
        .encode_head(&message, None, &[], &mut Scratch::default(), &mut out)
        .unwrap();
    out.extend(message.payload);
    let relayed = Publish::decode(frame(&out), Version::V5).unwrap();
    let mode = topicmesh_message::Mode::Direct;
    assert_eq!(
        inbound.message(&relayed, &arena),
        Ok(topicmesh_message::Message {
            mode,
            retention: topicmesh_message::Retention::None,
            ..message
        })
    );
}

proptest! {
    #![proptest_config(Config {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(1883),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_packet_is_refused_or_survives_a_round_trip(bytes in damaged()) {
        let frame = Frame { first_byte: bytes[0], body: &bytes[1..] };
        for version in [Version::V3, Version::V5] {
            let Ok(packet) = Packet::decode(frame, version) else { continue };
            assert_eq!(decode(&encode(packet, version), version), Ok(packet));
            if let Packet::Publish(publish) = packet {
                assert_relayed_intact(&publish);
            }
        }
    }

    #[test]
    fn any_bytes_split_within_the_limit(bytes in prop::collection::vec(any::<u8>(), 0..24)) {
        const LIMIT: usize = 16;
        match Frame::split(&bytes, LIMIT) {
            Ok(Split::Whole(_, rest)) => assert!((2..=LIMIT).contains(&(bytes.len() - rest.len()))),
            Ok(Split::Needs(needed)) => assert!(bytes.len() < needed && needed <= LIMIT),
            Err(violation) => assert!(violation.reason().is_error()),
        }
    }
}
