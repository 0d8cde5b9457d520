use serde_json::{Value, json};
use topicmesh_asyncapi::{Import, import};
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::{Access, Enforcement, Event, EventState, Resources, SchemaFormat, Supply};
use topicmesh_topic::Topic;

use crate::{BILLING, imported, report, with_payload};

/// From the text that is printed, as a broker would have it.
fn compiled(import: &Import) -> Catalog {
    let resources: Resources = toml::from_str(&import.toml).unwrap();
    assert_eq!(resources, import.resources);
    let (catalog, flaws) = Catalog::new(
        Declarations::in_file(&resources).remove("default").unwrap(),
        &[],
    );
    assert_eq!(flaws, []);
    catalog
}

fn event<'a>(import: &'a Import, name: &str) -> &'a Event {
    import
        .resources
        .events
        .iter()
        .find(|it| it.name == name)
        .unwrap_or_else(|| panic!("{}", import.toml))
}

fn accepts(event: &Event, payload: Value) -> bool {
    jsonschema::is_valid(
        &serde_json::from_str(event.json_schema().unwrap()).unwrap(),
        &payload,
    )
}

fn prefixes(import: &Import) -> Vec<String> {
    compiled(import)
        .domains()
        .iter()
        .map(|it| it.prefix.to_string())
        .collect()
}

#[test]
fn in_version_2_publish_receives_and_subscribe_sends() {
    let import = imported(
        "asyncapi: 2.0.0\ninfo: {title: App}\nchannels: {in/x: {publish: {}}, out/x: {subscribe: {}}}",
    );
    let application = &import.resources.applications[0];
    assert_eq!(application.subscribes, ["in-x"]);
    assert_eq!(application.publishes, ["out-x"]);
}

#[test]
fn a_queue_under_several_channels_is_merged() {
    let all = imported(BILLING).resources;
    let [queue] = &all.queues[..] else {
        panic!("{:?}", all.queues)
    };
    let subscriptions = Vec::from_iter(queue.subscriptions.iter().map(ToString::to_string));
    assert_eq!(subscriptions, ["shop/orders/>", "shop/refunds/>"]);
    assert_eq!(
        (queue.access, queue.max_ttl.unwrap().0.as_secs()),
        (Access::NonExclusive, 60)
    );
    assert_eq!(all.applications[0].queues, ["billing"]);
    assert!(all.applications[0].subscribes.is_empty());
}

#[test]
fn a_binding_in_a_trait_becomes_a_policy() {
    let import = imported(BILLING);
    let policy = &import.resources.policies[0];
    assert_eq!(policy.topics[0].as_str(), "shop/invoices/sent/v1");
    assert_eq!(
        (policy.priority, policy.ttl.unwrap().0.as_secs()),
        (Some(9), 5)
    );
    assert!(report(&import).contains("a priority above 9"));
}

#[test]
fn a_trait_overrides_its_message_only_in_version_2() {
    let message = "{contentType: own/json, traits: [{contentType: trait/json}]}";
    let two = imported(&format!(
        "asyncapi: 2.6.0\nchannels: {{a: {{publish: {{message: {message}}}}}}}"
    ));
    let three = imported(&format!(
        "asyncapi: 3.0.0\nchannels: {{a: {{address: a, messages: {{m: {message}}}}}}}"
    ));
    assert_eq!(event(&two, "a").content_type.as_deref(), Some("trait/json"));
    assert_eq!(event(&three, "a").content_type.as_deref(), Some("own/json"));
}

#[test]
fn named_domains_get_the_shortest_prefixes_that_part_them_and_only_warn() {
    let import = imported(BILLING);
    assert_eq!(prefixes(&import), ["shop/invoices", "shop/orders"]);
    assert!(
        import
            .resources
            .domains
            .iter()
            .all(|it| it.enforce == Enforcement::Warn)
    );
    let placed = event(&import, "Order-Placed");
    assert_eq!(
        (&*placed.domain, placed.major(), placed.state),
        ("Orders", Some(2), EventState::Deprecated)
    );
}

#[test]
fn unusual_addresses_get_domains_that_hold_them() {
    for (addresses, expected) in [
        (&["a.b.{c}.d", "a.e"][..], &["a.*"][..]),
        (&["/a/b", "/c", "a"], &["/a", "/c", "a"]),
        (&["{queue}", "rpc", "/x/y"], &["*"]),
        (&["car{n}/x", "cart/y", "dog/z"], &["car*", "dog"]),
        (&["a b/c", "!x/y"], &["*"]),
    ] {
        let channels = Value::from_iter(addresses.iter().map(|&it| (it, json!({}))));
        let import = imported(&json!({"asyncapi": "2.6.0", "channels": channels}).to_string());
        assert_eq!(prefixes(&import), expected);
        assert_eq!(import.resources.events.len(), addresses.len());
    }
}

#[test]
fn parameters_limit_topics_as_their_schemas_did() {
    let import = imported(BILLING);
    let catalog = compiled(&import);
    for (topic, is_event) in [
        ("shop/orders/placed/v2/NO/4", true),
        ("shop/orders/placed/v2/on/4", true),
        ("shop/orders/placed/v2/007/4", true),
        ("shop/orders/placed/v2/SE/4", false),
        ("shop/orders/placed/v2/NO/0", false),
        ("shop/orders/placed/v2/NO/1000", false),
        ("shop/orders/cancelled/v1/AB-and-more", true),
        ("shop/orders/cancelled/v1/xAB", false),
    ] {
        assert_eq!(
            catalog.identify(Topic::new(topic).unwrap()).is_some(),
            is_event,
            "{topic}"
        );
    }
    let levels = &event(&import, "Order-Placed").levels;
    assert_eq!(
        levels["region"].from,
        Some(Supply::Property("region".into()))
    );
    assert_eq!(levels["order"].from, Some(Supply::Payload("/id".into())));
}

#[test]
fn a_recursive_schema_is_self_contained() {
    let import = imported(BILLING);
    let order = |part| json!({"items": [{"sku": "a", "parts": [part]}]});
    assert!(accepts(
        event(&import, "Order-Placed"),
        order(json!({"sku": "b"}))
    ));
    assert!(!accepts(
        event(&import, "Order-Placed"),
        order(json!({"sku": 1}))
    ));
}

#[test]
fn an_event_takes_any_of_its_channels_messages() {
    let import = imported(BILLING);
    let cancelled = event(&import, "shop-orders-cancelled-v1");
    assert!(accepts(cancelled, json!("text")) && accepts(cancelled, json!({"sku": "a"})));
    assert!(!accepts(cancelled, json!(1)));
}

#[test]
fn avro_is_kept_as_given() {
    let import = imported(BILLING);
    let sent = event(&import, "InvoiceSent");
    assert_eq!(sent.schema_format, Some(SchemaFormat::Avro));
    let schema: Value = serde_json::from_str(sent.schema_content.as_ref().unwrap()).unwrap();
    assert_eq!(
        schema,
        json!({"type": "record", "name": "Invoice", "fields": [{"name": "id", "type": "long"}]})
    );
}

#[test]
fn a_schema_that_cannot_be_enforced_is_kept_and_reported() {
    let import = imported(&with_payload("{type: strin}", ""));
    compiled(&import);
    assert_eq!(event(&import, "a").schema_format, Some(SchemaFormat::Other));
    assert!(report(&import).contains("not enforced"));
}

#[test]
fn a_ref_in_data_or_as_a_property_is_no_reference() {
    let import = imported(&with_payload(
        "{properties: {$ref: {const: {$ref: nowhere}}}}",
        "",
    ));
    assert!(accepts(
        event(&import, "a"),
        json!({"$ref": {"$ref": "nowhere"}})
    ));
    assert!(!accepts(event(&import, "a"), json!({"$ref": 1})));
}

#[test]
fn whatever_is_not_carried_over_is_reported_with_its_place() {
    let said = report(&imported(
        &BILLING.replace("  version: 1.0.0", "  unheard-of: 1"),
    ));
    for expected in [
        "left out: `unheard-of`\n    line 4, /info/unheard-of\n",
        "left out: `servers`\n    line 6, /servers\n",
        "line 16, /channels/shop~1orders~1placed~1v2~1{region}~1{order}/parameters/order/schema/multipleOf\n",
    ] {
        assert!(said.contains(expected), "{said}");
    }
    assert!(
        !said.contains("minimum") && !said.contains("/components"),
        "{said}"
    );
}

#[test]
fn an_address_with_wildcards_is_a_filter_and_one_that_is_no_topic_is_reported() {
    let import = imported("asyncapi: 2.6.0\nchannels:\n  a/+/#: {publish: {}}\n  '{a}{b}': {}");
    assert_eq!(import.resources.applications[0].subscribes, ["a/*/>"]);
    assert!(report(&import).contains("two fields need some text between them"));
}

#[test]
fn a_document_cannot_declare_users() {
    let import = imported(&format!(
        "{BILLING}x-topicmesh:\n  user: [{{name: eve, role: admin}}]"
    ));
    assert!(import.resources.users.is_empty());
    assert!(report(&import).contains("/x-topicmesh"));
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let text = BILLING
        .replace("name: payments", "name: \"é🎉\"")
        .replace("[NO, on,", "['NO', 'on',");
    let json = format!("{:#}", serde_saphyr::from_str::<Value>(&text).unwrap());
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let saved: [Vec<u8>; 6] = [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{}", json.replace("  ", "\t").replace('\n', "\r\n")).into(),
        json.replace('🎉', "\\ud83c\\udf89")
            .replace('/', "\\/")
            .into(),
        json.replace('\n', "").replace(": ", ":").into(),
        utf16,
    ];
    for (at, bytes) in saved.iter().enumerate() {
        assert_eq!(
            import(bytes).map(|it| it.toml),
            Ok(imported(&text).toml),
            "form {at}"
        );
    }
}

#[test]
fn bounds_just_past_64_bits_are_read() {
    let bounds = "{type: integer, minimum: -9223372036854776000, maximum: 18446744073709552000}";
    let import = imported(&with_payload(bounds, ""));
    assert!(accepts(event(&import, "a"), json!(u64::MAX)));
    assert!(!accepts(event(&import, "a"), json!(-1e19)));
}

#[test]
fn a_value_that_may_be_respelled_is_reported() {
    let said = |values: &str| {
        report(&imported(&format!(
            "asyncapi: 3.0.0\nchannels:\n  a:\n    address: a/{{v}}\n    parameters: {{v: {{enum: [{values}]}}}}"
        )))
    };
    assert!(said("1.10").contains("shortest spelling"));
    assert_eq!(said("'1.10', 2"), "");
}
