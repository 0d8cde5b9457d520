//! Finding packets in a stream of bytes.

use topicmesh_mqtt::{Frame, MAX_PACKET_BYTES, Packet, Publish, Reason, Split, Version, Violation};

use crate::notation::{bytes, decode, encode, frame, packet};

fn split(input: &[u8]) -> Result<Split<'_>, Violation> {
    Frame::split(input, MAX_PACKET_BYTES)
}

fn publish(payload: &[u8]) -> Publish<'_> {
    Publish {
        topic: "t",
        payload,
        ..Publish::default()
    }
}

/// Packets whose remaining lengths take one, two and three bytes.
fn packets() -> Vec<Vec<u8>> {
    let sized = |size| encode(Packet::Publish(publish(&vec![0x80; size])), Version::V5);
    vec![
        packet("c0"),
        sized(200),
        sized(1),
        sized(17_000),
        packet("e0"),
    ]
}

#[test]
fn a_packet_cut_at_any_byte_asks_for_more_but_never_too_much() {
    for packet in packets() {
        for cut in 0..packet.len() {
            let Ok(Split::Needs(needed)) = split(&packet[..cut]) else {
                panic!("{cut} of {} bytes were enough", packet.len());
            };
            assert!(cut < needed && needed <= packet.len());
            assert!(cut < 4 || needed == packet.len());
        }
    }
}

#[test]
fn a_stream_gives_the_same_packets_however_it_arrives() {
    let packets = packets();
    let stream = packets.concat();
    for read_size in (1..64).chain([stream.len()]) {
        let mut expected = packets.iter().map(|packet| frame(packet));
        let mut buffer = Vec::new();
        for read in stream.chunks(read_size) {
            buffer.extend(read);
            while let Split::Whole(frame, rest) = split(&buffer).unwrap() {
                assert_eq!(Some(frame), expected.next());
                buffer = rest.to_vec();
            }
        }
        assert_eq!((expected.next(), buffer.len()), (None, 0));
    }
}

#[test]
fn the_remaining_length_grows_at_the_standards_boundaries() {
    for (remaining, length) in [
        (127, "7f"),
        (128, "8001"),
        (16_383, "ff7f"),
        (16_384, "808001"),
        (2_097_151, "ffff7f"),
        (2_097_152, "80808001"),
    ] {
        let payload = vec![7; remaining - 3];
        let publish = publish(&payload);
        let mut head = Vec::new();
        publish.encode_head(Version::V3, &mut head);
        assert_eq!(head, bytes(&format!("30 {length} 't'")));

        let whole = encode(Packet::Publish(publish), Version::V3);
        assert!(whole == [&head[..], &payload].concat());
        assert_eq!(publish.encoded_len(Version::V3), whole.len());
        assert!(decode(&whole, Version::V3) == Ok(Packet::Publish(publish)));
    }
    let largest = bytes("30 ffffff7f");
    assert_eq!(split(&largest), Ok(Split::Needs(MAX_PACKET_BYTES)));
}

#[test]
fn an_oversized_packet_is_refused_from_its_header() {
    let header = bytes("30 8001");
    assert_eq!(Frame::split(&header, 131), Ok(Split::Needs(131)));
    let violation = Frame::split(&header, 130).unwrap_err();
    let (bytes, limit) = (131, 130);
    assert_eq!(violation, Violation::TooLarge { bytes, limit });
    assert_eq!(violation.reason(), Reason::PACKET_TOO_LARGE);
}

#[test]
fn a_length_that_is_padded_or_over_four_bytes_is_malformed() {
    for header in ["c0 8000", "30 818000", "30 ffffffff", "30 8080808001"] {
        let reason = split(&bytes(header)).unwrap_err().reason();
        assert_eq!(reason, Reason::MALFORMED_PACKET, "{header}");
    }
}
