use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use topicmesh_resource::{QueuedMessage, StoredMessage};

#[test]
fn a_payload_is_text_if_it_can_be_and_times_are_rfc_3339() {
    for (payload, key, spelled) in [
        ("bière".as_bytes(), "payload", "bière"),
        (b"\xff\0", "payload_base64", "/wA="),
    ] {
        let message = QueuedMessage {
            message: StoredMessage {
                id: 7,
                topic: "orders/beer".into(),
                payload: payload.into(),
                stored_at: UNIX_EPOCH + Duration::from_millis(1500),
                expires_at: Some(UNIX_EPOCH + Duration::from_secs(60)),
                content_type: None,
                properties: vec![("region".into(), "eu".into())],
            },
            priority: 4,
            failed_deliveries: 0,
            set_aside: false,
            dead: None,
        };
        let written = serde_json::to_value(&message).unwrap();
        assert_eq!(written[key], json!(spelled));
        assert_eq!(written["stored_at"], json!("1970-01-01T00:00:01.500Z"));
        assert_eq!(serde_json::from_value(written).ok(), Some(message));
    }
}
