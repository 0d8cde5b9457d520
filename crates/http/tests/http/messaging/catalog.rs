//! A catalog's events over HTTP.

use serde_json::json;

use super::site;

#[test]
fn events_are_posted_and_streamed_by_name_and_refusals_say_why() {
    let port = site(json!({
        "domain": [{"name": "orders", "owner": "shop", "prefix": "orders"}],
        "event": [{
            "name": "placed", "domain": "orders", "topic": "orders/placed/v1/{area}",
            "schema_content": r#"{"required": ["crates"]}"#,
        }],
    }));
    let mut events = port.subscribe("filter=%24event%2Fplaced%3Farea%3Dsan*", &[]);
    for (path, body, status, words) in [
        ("orders/placed/v2/oslo", "{}", 400, "level 3"),
        ("orders/placed/v1/oslo", "{}", 422, "crates"),
        ("$event/placed", "{}", 400, "{area} has no value"),
        ("$event/paid?area=oslo", "{}", 400, "no event named paid"),
    ] {
        let response = port.post(&format!("/TOPIC/{path}"), &[], body);
        assert!(
            response.status == status && response.body.contains(words),
            "{response:?}"
        );
    }
    port.publish("/TOPIC/$event/placed?area=oslo", &[], r#"{"crates": 1}"#);
    port.publish(
        "/TOPIC/$event/placed?area=san+jos%C3%A9%26co",
        &[],
        r#"{"crates": 2}"#,
    );
    let message = events.message();
    assert_eq!(message["topic"], "orders/placed/v1/san josé&co");
    assert_eq!(
        message["properties"],
        json!([["topicmesh-event", "placed"], ["area", "san josé&co"]])
    );
}
