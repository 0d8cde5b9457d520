use topicmesh_survey::Audit;

use crate::traffic::{catalog, topic};

const ORDERS: &str = r#"
domain = [{ name = "orders", owner = "o", prefix = "orders" }]
event = [
  { name = "placed", domain = "orders", topic = "orders/placed/v1/{id}", state = "retired" },
  { name = "placed", domain = "orders", topic = "orders/placed/v2/{id}", state = "deprecated" },
  { name = "placed", domain = "orders", topic = "orders/placed/v3/{id}", levels.id.type = "integer" },
  { name = "lost", domain = "orders", topic = "orders/lost/v1" },
  { name = "faxed", domain = "orders", topic = "orders/faxed/v1", state = "retired" },
]"#;

#[test]
fn traffic_is_sorted_into_outside_retired_deprecated_and_never_seen() {
    let catalog = catalog(ORDERS);
    let mut audit = Audit::new(&catalog);
    for text in ["orders/placed/v2/1", "orders/placed/v3/1", "$SYS/x"] {
        audit.add(topic(text));
    }
    assert!(audit.clone().finish(true).is_clean());
    audit.add(topic("orders/placed/v1/1"));
    assert!(!audit.clone().finish(true).is_clean());
    (10..60).for_each(|it| audit.add(topic(&format!("orders/placed/v3/order{it}"))));
    audit.add(topic("stray"));
    assert_eq!(
        audit.finish(false).to_string(),
        r#"messages: 54, outside the catalog: 51, events seen: 3, never seen: 1

Outside the catalog
       50  orders/placed/v3/{order-id}
           orders/placed/v3/order10 is no event of domain orders: level 4, {id}, is "order10", which is not of the type integer (the nearest is placed@3, orders/placed/v3/{id})
        1  stray
           stray is in no domain of the catalog

Retired, and still in use
        1  placed, such as orders/placed/v1/1

Deprecated, and still in use
        1  placed@2, such as orders/placed/v2/1

Never seen
           lost"#
    );
}

#[test]
fn violations_are_all_counted_and_only_some_kept() {
    let catalog = catalog(ORDERS);
    let mut audit = Audit::new(&catalog);
    for total in 1..=200 {
        let detail = total % 100;
        audit.add_violation(format!(r#"{{"detail":"bad {detail}","total":{total}}}"#).as_bytes());
    }
    let report = audit.finish(true);
    assert!(!report.is_clean());
    let all = report.violations.unwrap();
    assert_eq!(
        (
            all.count,
            all.broker_total,
            all.reasons.len(),
            all.reasons[0].count
        ),
        (200, 200, 50, 2)
    );
}
