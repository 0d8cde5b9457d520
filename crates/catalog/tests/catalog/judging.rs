//! Which messages are events.

use serde_json::json;
use topicmesh_resource::Enforcement;
use topicmesh_topic::Topic;

use crate::{breach, catalog, compile, sold};

#[test]
fn each_type_of_level_takes_its_values_and_no_others() {
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    for (rules, good, bad) in [
        ("{}", &["a", "*", "é"][..], &[""][..]),
        ("{ values = ['a', 'bc'] }", &["a", "bc"], &["A", "b", "bcd"]),
        (
            "{ pattern = 'b\\d+', max_length = 3 }",
            &["b1", "b12", "b٣"],
            &["b", "a1", "b123", "b1x"],
        ),
        ("{ max_length = 2 }", &["ab", "éé"], &["abc"]),
        ("{ pattern = 'a|b[0-9]' }", &["a", "b1"], &["ab1", "b12"]),
        (
            "{ min_length = 2, max_length = 3 }",
            &["ab", "ééé"],
            &["é", "abcd"],
        ),
        (
            "{ type = 'integer', minimum = -5, maximum = 10 }",
            &["-5", "010"],
            &["11", "1.0", "-", "+1"],
        ),
        (
            "{ type = 'number' }",
            &["-1.50", "2"],
            &["1e3", "NaN", "inf", "1.2.3"],
        ),
        ("{ type = 'latitude' }", &["045.5", "-90"], &["90.1"]),
        ("{ type = 'longitude' }", &["-075.69", "180"], &["-181"]),
        (
            "{ type = 'uuid' }",
            &[uuid],
            &[&uuid[1..], &uuid.replace('e', "g")],
        ),
    ] {
        let catalog = catalog(&sold(
            "shop/{it}/a-level-of-some-length",
            &format!("levels.it = {rules}"),
        ));
        let is_taken = |value: &&str| {
            breach(
                &catalog,
                &format!("shop/{value}/a-level-of-some-length"),
                "",
            )
            .is_none()
        };
        assert!(
            good.iter().all(is_taken) && !bad.iter().any(is_taken),
            "{rules}"
        );
    }
}

#[test]
fn a_preset_limits_the_length_of_its_parts() {
    let catalog = catalog(
        &(sold("shop/{source}/{group}/{id}", "") + "[[catalog]]\npreset = 'type-source-group-id'"),
    );
    let topic =
        |lengths: [usize; 3]| format!("shop/{}", lengths.map(|it| "x".repeat(it)).join("/"));
    assert_eq!(breach(&catalog, &topic([20, 20, 36]), ""), None);
    for (lengths, words) in [
        ([21, 20, 36], "{source}"),
        ([20, 21, 36], "{group}"),
        ([20, 20, 37], "{id}"),
    ] {
        let why = catalog.diagnose(Topic::new(&topic(lengths)).unwrap());
        assert!(why.contains(words), "{why}");
    }
}

#[test]
fn a_root_that_ranges_over_values_has_an_entry_for_each() {
    let catalog = catalog(&sold(
        "shop/{kind}/sold/v1/{id}",
        "levels.kind.values = ['beer', 'wine']",
    ));
    assert!(
        catalog.events()[0]
            .entries()
            .eq(["shop/beer/sold/v1", "shop/wine/sold/v1"])
    );
}

#[test]
fn the_innermost_domain_decides_and_the_root_has_the_rest() {
    let catalog = catalog(
        "[[catalog]]\nenforce = 'reject'
        [[domain]]\nname = 'shop'\nowner = 'a'\nprefix = 'shop'\ndelegates = ['lab']\nenforce = 'warn'
        [[domain]]\nname = 'lab'\nowner = 'b'\nprefix = 'shop/lab'\nenforce = 'off'",
    );
    let is_refused = |topic| breach(&catalog, topic, "").is_some();
    assert_eq!(["$events/x", "#P2P/QUE/q"].map(is_refused), [true, false]);
    let verdicts =
        ["shop/lab/x", "shop/x", "x"].map(|it| breach(&catalog, it, "").map(|it| it.enforcement));
    assert_eq!(
        verdicts,
        [None, Some(Enforcement::Warn), Some(Enforcement::Reject)]
    );
}

#[test]
fn a_payloads_fault_is_placed_and_never_quoted() {
    let schema = r#"schema_content = '{"properties": {"pin": {"type": "integer"}}}'"#;
    let catalog = catalog(&sold("shop/sold", schema));
    let why = breach(&catalog, "shop/sold", r#"{"pin": "s3cret"}"#)
        .unwrap()
        .reason
        .unwrap();
    assert!(why.contains("/pin") && !why.contains("s3cret"), "{why}");
    assert!(
        breach(&catalog, "shop/sold", &"[".repeat(100_000))
            .unwrap()
            .is_in_payload
    );
}

#[test]
fn only_json_schema_is_enforced() {
    let catalog = catalog(&sold(
        "shop/sold",
        "schema_format = 'protobuf'\nschema_content = 'message Sold {}'",
    ));
    assert_eq!(breach(&catalog, "shop/sold", "anything"), None);
}

#[test]
fn a_schema_that_refers_to_itself_comes_to_an_end() {
    for schema in [
        r##"{"$ref": "#"}"##,
        r##"{"allOf": [{"$ref": "#"}]}"##,
        r##"{"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}}, "$ref": "#/$defs/a"}"##,
    ] {
        let (catalog, flaws) = compile(&sold("shop/sold", &format!("schema_content = '{schema}'")));
        assert_eq!(
            (flaws, breach(&catalog, "shop/sold", "{}")),
            (vec![], None),
            "{schema}"
        );
    }
}

#[test]
fn no_payload_makes_a_check_or_its_report_large() {
    let step = |op| json!({"type": "object", "properties": {"op": {"const": op}, "arg": {"$ref": "#"}}, "additionalProperties": false});
    let schema = json!({"anyOf": [step("neg"), step("not"), step("abs"), {"type": "number"}]});
    let expressions = catalog(&sold("shop/sold", &format!("schema_content = '{schema}'")));
    let nested = |innermost| r#"{"op": "abs", "arg": "#.repeat(40) + innermost + &"}".repeat(40);
    assert_eq!(breach(&expressions, "shop/sold", &nested("1")), None);
    let closed = catalog(&sold(
        "shop/sold",
        r#"schema_content = '{"properties": {"a": {}}, "additionalProperties": false}'"#,
    ));
    for (catalog, payload, words) in [
        (&expressions, nested("null"), "too large or deep"),
        (
            &closed,
            format!(r#"{{"{}": 1}}"#, "k".repeat(100_000)),
            "kkk",
        ),
        (&closed, " ".repeat(1 << 20) + "{}", "the most that is read"),
    ] {
        let why = breach(catalog, "shop/sold", &payload)
            .unwrap()
            .reason
            .unwrap();
        assert!(why.contains(words) && why.len() < 600, "{why}");
    }
}
