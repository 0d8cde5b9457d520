//! `topicmesh catalog import` and `export`.

use crate::site::Site;

const BILLING: &str = include_str!("../../crates/asyncapi/tests/asyncapi/billing.yaml");

#[test]
fn an_import_can_be_applied_and_survives_an_export() {
    let site = Site::serving();
    site.write("billing.yaml", BILLING);
    let outcome = site.run(&["catalog", "import", "billing.yaml"]);
    assert!(outcome.stderr.contains("line 6, /servers"), "{outcome:?}");
    let catalog = outcome.succeeded();
    site.write("catalog.toml", &catalog);
    site.run(&["apply", "catalog.toml"]).succeeded();
    assert!(site.queues().contains(&"billing".into()));

    let export = site.run(&["catalog", "export", "catalog.toml", "--json"]);
    site.write("export.json", export.succeeded());
    let again = site.run(&["catalog", "import", "export.json"]);
    assert_eq!(again.succeeded(), catalog);
}

#[test]
fn a_refusal_names_the_file_and_the_place() {
    let site = Site::new();
    site.write("billing.yaml", BILLING.replace("Order%20Placed", "Gone"));
    site.run(&["catalog", "import", "billing.yaml"])
        .failed_saying(&["billing.yaml", "line 24", "broken"]);
}
