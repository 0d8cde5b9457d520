//! Packets written out by hand, so that the decoder is not only tested against the encoder.

use topicmesh_mqtt::{Frame, MAX_PACKET_BYTES, Packet, Split, Version, Violation};

/// Words separated by spaces: hex bytes, or `'text'` for a string with its two-byte length.
pub fn bytes(notation: &str) -> Vec<u8> {
    let word = |word: &str| match word.strip_prefix('\'') {
        Some(quoted) => {
            let text = quoted.strip_suffix('\'').expect(word).as_bytes();
            [&(text.len() as u16).to_be_bytes(), text].concat()
        }
        None => (0..word.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&word[at..at + 2], 16).expect(word))
            .collect(),
    };
    notation.split(' ').flat_map(word).collect()
}

/// A short packet from its first byte and its body. The remaining length is filled in.
pub fn packet(notation: &str) -> Vec<u8> {
    let mut packet = bytes(notation);
    assert!(packet.len() <= 0x80, "the length must fit one byte");
    packet.insert(1, packet.len() as u8 - 1);
    packet
}

/// The one packet that `bytes` holds.
pub fn frame(bytes: &[u8]) -> Frame<'_> {
    match Frame::split(bytes, MAX_PACKET_BYTES) {
        Ok(Split::Whole(frame, [])) => frame,
        other => panic!("not one whole packet: {other:02x?}"),
    }
}

pub fn decode(bytes: &[u8], version: Version) -> Result<Packet<'_>, Violation> {
    Packet::decode(frame(bytes), version)
}

pub fn encode(packet: Packet<'_>, version: Version) -> Vec<u8> {
    let mut out = Vec::new();
    packet.encode(version, &mut out);
    out
}
