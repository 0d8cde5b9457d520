//! Whatever a message holds comes back the same.

use std::time::Duration;

use bumpalo::Bump;
use http::{HeaderMap, HeaderValue};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use topicmesh_message::{MAX_PROPERTY_BYTES, Message, Mode, Origin, Property, Retention};
use topicmesh_message::{Scalar, VpnId};
use topicmesh_rest::{read_json, read_message, write_headers, write_json};
use topicmesh_topic::Topic;

const TEXT: &str = "(; type=int8|%41|traceparent|[aA%;, \t\r\n\0\"é\u{2028}./:]){0,4}";

fn scalar() -> impl Strategy<Value = Scalar> {
    prop_oneof![
        Just(Scalar::Null),
        any::<bool>().prop_map(Scalar::Bool),
        any::<char>().prop_map(Scalar::Char),
        any::<i8>().prop_map(Scalar::I8),
        any::<i16>().prop_map(Scalar::I16),
        any::<i32>().prop_map(Scalar::I32),
        any::<i64>().prop_map(Scalar::I64),
        any::<u8>().prop_map(Scalar::U8),
        any::<u16>().prop_map(Scalar::U16),
        any::<u32>().prop_map(Scalar::U32),
        any::<u64>().prop_map(Scalar::U64),
        any::<f32>().prop_map(|it| Scalar::F32(it.to_bits())),
        any::<f64>().prop_map(|it| Scalar::F64(it.to_bits())),
    ]
}

/// Headers keep order only among those of one name.
fn sorted<'a>(message: &Message<'a>) -> Vec<Property<'a>> {
    let mut properties = message.properties.to_vec();
    properties.sort_by_key(|property| format!("{property:?}"));
    properties
}

fn assert_round_trips(properties: &[Property<'_>]) {
    let (arena, mut headers, mut line) = (Bump::new(), HeaderMap::new(), Vec::new());
    let message = Message {
        topic: Topic::new("a/é b").unwrap(),
        payload: b"\xff\n",
        properties,
        mode: Mode::Persistent,
        retention: Retention::None,
        vpn: VpnId::DEFAULT,
        origin: Origin::Http,
    };
    write_headers(&message, &mut headers);
    for value in headers.values_mut() {
        // As the wire does.
        *value = HeaderValue::from_str(value.to_str().unwrap().trim()).unwrap();
    }
    let read = read_message(message.topic, &headers, message.payload, &arena).unwrap();
    assert_eq!(sorted(&read), sorted(&message));

    write_json(&message, None, &mut line);
    assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
    assert_eq!(read_json(&line, &arena), Ok(message));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_message_survives_headers_and_json(
        texts in vec(TEXT, 6),
        reply_to in "(#P2P/QUE/)?[a%?# ./é]{1,6}",
        id in vec(any::<u8>(), 0..6),
        number in 1u64..,
        own in vec((TEXT, TEXT), 0..5),
        typed in vec((TEXT, scalar()), 0..4),
    ) {
        let key = format!("k{}", texts[5]);
        let mut properties = vec![
            Property::NonPersistent,
            Property::ContentType(&texts[0]),
            Property::ContentEncoding(&texts[1]),
            Property::TimeToLive(Duration::from_millis(number)),
            Property::ReplyTo(Topic::new(&reply_to).unwrap()),
            Property::CorrelationId(&id),
            Property::Label(&texts[2]),
            Property::Timestamp(number),
            Property::Subject(&texts[3]),
            Property::Priority((number % 10) as u8),
            Property::PartitionKey(&texts[4]),
            Property::Delay(Duration::from_millis(number)),
            Property::MessageId(&key),
        ];
        properties.extend(own.iter().map(|(name, value)| Property::User(name, value)));
        properties.extend(typed.iter().map(|(name, value)| Property::Typed(name, *value)));
        assert_round_trips(&properties);
    }
}

#[test]
fn the_longest_name_survives_too() {
    let name = " ".repeat(MAX_PROPERTY_BYTES);
    assert_round_trips(&[Property::User(&name, "a"), Property::User(&name[1..], "b")]);
}
