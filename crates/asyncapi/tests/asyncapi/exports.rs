use serde_json::{Value, json};
use topicmesh_asyncapi::{Unexportable, export};
use topicmesh_resource::Resources;

use crate::{BILLING, imported, report};

fn shop() -> Resources {
    toml::from_str(include_str!("shop.toml")).unwrap()
}

fn document(application: Option<&str>) -> Value {
    serde_json::from_str(&export(&shop(), None, application).unwrap().json().unwrap()).unwrap()
}

/// Without what has no meaning: the order of events, and the layout of JSON.
fn meaning(mut all: Resources) -> Resources {
    all.events.sort_by_key(|it| (it.name.clone(), it.major()));
    for schema in all
        .events
        .iter_mut()
        .filter_map(|it| it.schema_content.as_mut())
    {
        if let Ok(json) = serde_json::from_str::<Value>(schema) {
            *schema = json.to_string();
        }
    }
    all
}

#[test]
fn an_export_imports_as_the_same_catalog() {
    for mut all in [shop(), imported(BILLING).resources] {
        all.acls.clear();
        let export = export(&all, None, None).unwrap();
        for text in [export.yaml().unwrap(), export.json().unwrap()] {
            let again = imported(&text);
            assert_eq!(report(&again), "");
            assert_eq!(
                meaning(toml::from_str(&again.toml).unwrap()),
                meaning(all.clone())
            );
        }
    }
}

#[test]
fn other_tools_find_rules_and_queues_in_standard_fields() {
    let document = document(None);
    let parameters = &document["channels"]["order_placed"]["parameters"];
    assert_eq!(parameters["version"]["enum"], json!(["v1"]));
    assert_eq!(parameters["order"]["location"], "$message.payload#/id");
    let binding = |operation: &str| &document["operations"][operation]["bindings"]["solace"];
    let queue = &binding("ledger-receive-order_placed")["destinations"][0]["queue"];
    assert_eq!(
        (&queue["accessType"], &queue["maxTtl"]),
        (&json!("nonexclusive"), &json!("3600"))
    );
    assert_eq!(binding("till-send-order_placed-v2")["priority"], 7);
    assert!(binding("ledger-receive-return-opened").is_null());
}

#[test]
fn an_applications_document_has_only_what_it_uses() {
    let all = imported(&document(Some("till")).to_string()).resources;
    let topics = Vec::from_iter(all.events.iter().map(|it| it.topic.as_str()));
    assert_eq!(
        topics,
        [
            "orders/placed/{version}/{region}/{clerk}/n{count}",
            "orders/returns/opened/v1"
        ]
    );
    assert_eq!((all.applications.len(), all.queues.len()), (1, 0));
    assert_eq!(
        imported(&document(Some("ledger")).to_string())
            .resources
            .queues
            .len(),
        2
    );
}

#[test]
fn what_stays_behind_is_reported() {
    let notes = export(&shop(), None, Some("till"))
        .unwrap()
        .notes
        .join("\n");
    for expected in [
        "1 of [[acl]]",
        "2 of [[event]]",
        "2 of [[queue]]",
        "1 of [[application]]",
    ] {
        assert!(notes.contains(expected), "{notes}");
    }
}

#[test]
fn an_edit_of_an_export_is_carried_over_or_reported() {
    let mut document = document(None);
    document["channels"]["order_placed"]["parameters"]["region"]["enum"] = json!(["se"]);
    document["channels"]["added"] = json!({"address": "orders/returns/added"});
    document["operations"]["ledger-receive-order_placed"]["action"] = "send".into();
    let import = imported(&document.to_string());
    assert_eq!(import.resources.events[0].domain, "returns");
    assert_eq!(import.resources.events[1].levels["region"].values, ["se"]);
    assert!(report(&import).contains("/operations/ledger-receive-order_placed\n"));
}

#[test]
fn one_of_several_vpns_must_be_chosen() {
    let mut all = shop();
    all.domains.extend(imported(BILLING).resources.domains);
    assert!(matches!(
        export(&all, None, None),
        Err(Unexportable::WhichVpn(_))
    ));
    assert!(matches!(
        export(&all, Some("shop"), Some("nobody")),
        Err(Unexportable::NoApplication { .. })
    ));
    assert!(
        !export(&all, Some("shop"), None)
            .unwrap()
            .yaml()
            .unwrap()
            .contains("Invoices")
    );
}

#[test]
fn a_queue_that_names_events_is_bound_to_their_topics_and_keeps_them() {
    let file = toml::from_str(
        "domain = [{name = 'd', owner = 'o', prefix = 'd'}]
        event = [
            {name = 'made', domain = 'd', topic = 'd/made/{area}'},
            {name = 'lost', domain = 'd', topic = 'd/lost'},
        ]
        queue = [{name = 'q', subscriptions = ['$event/made?area=eu', '!$event/lost']}]
        application = [{name = 'a', queues = ['q']}]",
    );
    let text = export(&file.unwrap(), None, Some("a"))
        .unwrap()
        .json()
        .unwrap();
    let document: Value = serde_json::from_str(&text).unwrap();
    let binding = &document["operations"]["a-receive-made"]["bindings"]["solace"];
    assert_eq!(
        binding["destinations"][0]["queue"]["topicSubscriptions"],
        json!(["d/made/eu", "!d/lost"])
    );
    let import = imported(&text);
    assert_eq!(
        (import.resources.events.len(), report(&import)),
        (2, String::new())
    );
}
