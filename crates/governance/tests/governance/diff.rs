use topicmesh_governance::{Edition, diff};

use crate::{DOMAIN, event};

const USERS: &str = "
    [[application]]
    name = 'shop'
    publishes = ['placed']
    [[application]]
    name = 'named'
    subscribes = ['placed?area=ottawa']
    [[application]]
    name = 'everything'
    subscribes = ['orders/>']";
const FILTERS: &str = "
    [[application]]
    name = 'till'
    publishes = ['orders/placed/v1/toronto/*']
    [[application]]
    name = 'stock'
    queues = ['stock']
    [[queue]]
    name = 'stock'
    subscriptions = ['orders/placed/v1/ottawa/>']
    [[acl]]
    name = 'own'
    subscribe.exceptions = ['orders/placed/v1/*/$client-username']";

fn catalog(rest: &str, users: &str) -> String {
    let rest = format!(
        "levels.area.values = ['ottawa', 'toronto']\nlevels.id = {{ max_length = 9 }}\n{rest}"
    );
    DOMAIN.to_string() + &event("placed", "orders/placed/v1/{area}/{id}", &rest) + users
}

/// Unless all is compatible, the names of those who break.
fn broken(old: &str, new: &str) -> Option<String> {
    let [old, new] = [old, new].map(|it| Edition::new(toml::from_str(it).unwrap()).unwrap());
    assert_eq!(diff(&old, &old), []);
    let mut changes = diff(&old, &new);
    assert_ne!(changes, []);
    changes.retain(|it| it.is_breaking);
    let names = Vec::from_iter(changes.iter().flat_map(|it| &it.breaks).map(|it| &*it.name));
    (!changes.is_empty()).then(|| names.join(" "))
}

fn after(old: &str, from: &str, to: &str) -> Option<String> {
    broken(old, &old.replace(from, to))
}

#[test]
fn names_survive_a_reordering_and_filters_do_not() {
    let reorder = |users: &str| after(&catalog("", users), "{area}/{id}", "{id}/{area}");
    assert_eq!(reorder(USERS), None);
    assert_eq!(
        reorder(&[USERS, FILTERS].concat()).unwrap(),
        "till stock stock own"
    );
    assert_eq!(reorder("").unwrap(), "");
}

#[test]
fn a_queue_that_changes_with_the_template_is_not_broken() {
    let old = catalog("", &[USERS, FILTERS].concat());
    let new = old
        .replace("{area}/{id}", "{id}/{area}")
        .replace("v1/ottawa/>", "v1/*/ottawa");
    assert_eq!(broken(&old, &new).unwrap(), "till own");
}

#[test]
fn a_queue_that_attracts_less_breaks_its_consumers() {
    let old = catalog("", FILTERS);
    for (to, expected) in [
        ("", Some("stock")),
        ("'orders/placed/v1/toronto/>'", Some("stock")),
        ("'orders/placed/v1/ottawa/a*'", Some("stock")),
        ("'orders/>', '!orders/*/*/*/1'", Some("stock")),
        ("'orders/>'", None),
        ("'orders/*/v1/ott*/*'", None),
        ("'$event/placed?area=ottawa'", None),
    ] {
        let broken = after(&old, "'orders/placed/v1/ottawa/>'", to);
        assert_eq!(broken.as_deref(), expected, "{to}");
    }
    let deprecated = catalog("state = 'deprecated'", FILTERS);
    assert_eq!(after(&deprecated, "'orders/placed/v1/ottawa/>'", ""), None);
}

#[test]
fn a_queue_that_is_edited_and_misses_a_reordering_is_broken() {
    let old = catalog("", &[USERS, FILTERS].concat());
    let new = old
        .replace("{area}/{id}", "{id}/{area}")
        .replace("v1/ottawa/>", "v1/ottawa/*");
    assert_eq!(broken(&old, &new).unwrap(), "till own stock");
}

#[test]
fn naming_the_type_of_an_enumeration_breaks_nobody() {
    let old = catalog(r#"schema_content = '{"enum": ["a", "b"]}'"#, USERS);
    assert_eq!(
        after(&old, r#"{"enum"#, r#"{"type": "string", "enum"#),
        None
    );
    let numbers = after(&old, r#"{"enum"#, r#"{"type": "number", "enum"#);
    assert_eq!(numbers.unwrap(), "shop");
}

#[test]
fn a_new_field_needs_a_default() {
    let old = catalog("", USERS);
    assert_eq!(after(&old, "{id}'", "{id}/{mode}'").unwrap(), "shop");
    assert_eq!(
        after(&old, "{id}'", "{id}/{mode}'\nlevels.mode.default = 'car'"),
        None
    );
}

#[test]
fn narrowing_a_field_breaks_those_who_used_what_is_lost() {
    let old = catalog("", &[USERS, FILTERS].concat());
    assert_eq!(
        after(&old, "'ottawa', ", "").unwrap(),
        "shop named stock stock"
    );
    assert_eq!(after(&old, "'ottawa', ", "'ottawa', 'hull', "), None);
    assert_eq!(
        after(&old, "max_length = 9", "max_length = 8").unwrap(),
        "shop till"
    );
    assert_eq!(
        after(&old, "max_length = 9", "max_length = 9, type = 'integer'").unwrap(),
        "shop till"
    );
    assert_eq!(after(&old, "max_length = 9", "pattern = '.{1,10}'"), None);
}

#[test]
fn states_and_versions_are_judged() {
    let (released, draft) = (
        catalog("state = 'released'", USERS),
        catalog("state = 'draft'", USERS),
    );
    assert_eq!(after(&released, "released", "deprecated"), None);
    assert_eq!(
        after(&released, "released", "retired").unwrap(),
        "shop named everything"
    );
    assert_eq!(
        after(&released, "/v1/", "/v2/").unwrap(),
        "shop named everything"
    );
    assert_eq!(
        after(
            &catalog("state = 'deprecated'", ""),
            "deprecated",
            "retired"
        ),
        None
    );
    assert_eq!(after(&draft, "max_length = 9", "max_length = 2"), None);
    assert_eq!(
        broken(
            &released,
            &(event("placed", "orders/placed/v2/{area}", "") + &released)
        ),
        None
    );
}

#[test]
fn content_types_and_enforcement_are_judged() {
    assert!(after(&catalog("content_type = 'text/xml'", USERS), "xml", "csv").is_some());
    let old = catalog(
        "",
        "[[application]]\nname = 'stray'\npublishes = ['orders/other']",
    );
    let lenient = old.replace("owner", "enforce = 'warn'\nowner");
    assert_eq!(broken(&lenient, &old).unwrap(), "stray");
    assert_eq!(broken(&old, &lenient), None);
    assert_eq!(after(&old, "'shop'", "'sales'"), None);
}

#[test]
fn schemas_break_publishers_subscribers_or_both() {
    let schema = r#"{"title": "t", "required": ["id"], "properties": {"id": {"type": "string", "maxLength": 5, "pattern": "a"}}}"#;
    let old = catalog(&format!("schema_content = '{schema}'"), USERS);
    for (from, to, expected) in [
        (r#""t""#, r#""u""#, None),
        (": 5", ": 6", None),
        (r#"{"id":"#, r#"{"note": {"type": "string"}, "id":"#, None),
        (": 5", ": 4", Some("shop")),
        (r#"["id"]"#, r#"["id", "note"]"#, Some("shop")),
        (r#"["id"]"#, "[]", Some("named everything")),
        (
            r#""string""#,
            r#"["string", "null"]"#,
            Some("named everything"),
        ),
        (r#""a""#, r#""b""#, Some("shop named everything")),
    ] {
        assert_eq!(after(&old, from, to).as_deref(), expected, "{to}");
    }
    assert!(
        after(
            &catalog("schema_format = 'xml'\nschema_content = '<a/>'", ""),
            "<a/>",
            "<b/>"
        )
        .is_some()
    );
}
