//! Lines of JSON.

use bumpalo::Bump;
use serde_json::{Value, json};
use topicmesh_message::{MAX_PROPERTIES, Message, Property, Scalar};
use topicmesh_rest::{read_json, write_json};

#[test]
fn properties_may_be_an_object_whose_values_have_their_own_types() {
    let arena = Bump::new();
    let line = br#"{"queue":"q","properties":{"a":"\n","b":1,"c":-0.5,"d":true,"e":null}}"#;
    let message = read_json(line, &arena).unwrap();
    assert_eq!(message.topic.queue_name(), Some("q"));
    assert_eq!(
        message.properties,
        [
            Property::User("a", "\n"),
            Property::Typed("b", Scalar::I64(1)),
            Property::Typed("c", Scalar::F64((-0.5f64).to_bits())),
            Property::Typed("d", Scalar::Bool(true)),
            Property::Typed("e", Scalar::Null),
        ]
    );
}

#[test]
fn what_the_broker_says_of_a_message_is_written_and_not_read() {
    let (arena, mut line) = (Bump::new(), Vec::new());
    let plain = read_json(br#"{"topic":"t","payload_base64":"/w=="}"#, &arena).unwrap();
    let properties = &[
        Property::DeliveryCount(2),
        Property::DeadReason("rejected"),
        Property::DeadQueue("q"),
        Property::Position(7),
    ];
    let delivered = Message {
        properties,
        ..plain
    };
    write_json(&delivered, Some("r"), &mut line);
    assert_eq!(
        serde_json::from_slice::<Value>(&line).unwrap(),
        json!({
            "topic": "t", "payload_base64": "/w==", "delivery_mode": "persistent",
            "properties": [], "delivery_count": 2, "dead": {"reason": "rejected", "queue": "q"},
            "id": 7, "receipt": "r",
        })
    );
    assert_eq!(read_json(&line, &arena), Ok(plain));
}

#[test]
fn a_bad_line_is_refused_with_the_cause() {
    let many = json!({"topic": "t", "properties": vec![["a", "b"]; MAX_PROPERTIES + 1]});
    let deep = format!(r#"{{"properties":{{"a":{}"#, "[".repeat(1 << 20));
    let ignored = format!(r#"{{"dead":{}"#, "[".repeat(1 << 20));
    for (line, words) in [
        (r#"["t"]"#, "object"),
        (r#"{"topic":"t""#, "column 12"),
        (r#"{"payload":"x"}"#, "`topic` or `queue`"),
        (r#"{"topic":"t","paylod":"x"}"#, "unknown field `paylod`"),
        (r#"{"topic":"t","payload":{}}"#, "expected a string"),
        (r#"{"topic":"t","payload_base64":"?"}"#, "Base64"),
        (r#"{"topic":"t","payload":"","payload_base64":""}"#, "both"),
        (r#"{"topic":""}"#, "not a valid topic"),
        (r#"{"topic":"t","priority":256}"#, "from 0 to 9"),
        (r#"{"topic":"t","properties":[["a"]]}"#, "a name, a value"),
        (r#"{"topic":"t","properties":[["a",0.5,"int8"]]}"#, "`a`"),
        (&many.to_string(), "at most 1024"),
        (&deep, "a property's value"),
        (&ignored, "EOF"),
    ] {
        let error = read_json(line.as_bytes(), &Bump::new()).unwrap_err();
        assert!(error.to_string().contains(words), "{words}: {error}");
    }
}
