//! `catalog lint`, `diff` and `derive`, on the examples and on files as people save them.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Broker, Outcome, Process, topicmesh};
use crate::site::Site;

const EXAMPLES: [&str; 4] = ["beer", "sap", "trading", "vehicles"];
const CATALOG: &str = "[[domain]]\nname = 'a'\nowner = 'a'\nprefix = 'a'
[[event]]\nname = 'a'\ndomain = 'a'\ntopic = 'a/sent/v1'\nschema = ";

fn example(name: &str) -> String {
    format!(
        "{}/examples/{name}/catalog.toml",
        env!("CARGO_MANIFEST_DIR")
    )
}

fn run(arguments: &[&str]) -> Outcome {
    Process::spawn(&mut topicmesh(arguments)).finish()
}

fn write(folder: &TempDir, name: &str, text: &str) -> String {
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

fn with_schema(folder: &TempDir, name: &str, schema: &str) -> String {
    write(folder, name, schema);
    write(
        folder,
        &format!("{name}.toml"),
        &format!("{CATALOG}'{name}'"),
    )
}

#[test]
fn the_examples_pass_and_apply_with_what_is_derived_from_them() {
    let (broker, folder) = (Broker::start(), TempDir::new().unwrap());
    for file in EXAMPLES.map(example) {
        let said = run(&["catalog", "lint", &file]).succeeded();
        assert!(said.contains("errors: 0, warnings: 0"), "{said}");
        broker.run(&["apply", &file]).succeeded();
        let derived = write(
            &folder,
            "access.toml",
            &run(&["catalog", "derive", &file]).succeeded(),
        );
        assert!(
            broker
                .run(&["apply", &derived])
                .succeeded()
                .contains("create acl")
        );
    }
}

#[test]
fn an_error_fails_lint_and_a_warning_does_not() {
    let folder = TempDir::new().unwrap();
    let file = with_schema(&folder, "a.json", "{}");
    let finding: Value =
        serde_json::from_str(&run(&["catalog", "lint", &file, "--json"]).succeeded()).unwrap();
    assert_eq!(
        (&finding["file"], &finding["line"], &finding["rule"]),
        (&file.into(), &6.into(), &"unconsumed".into())
    );

    let text =
        format!("\u{feff}{CATALOG}'a.json'\n[[queue]]\nname = 'q'\nsubscriptions = ['a/*/v1/>']");
    let outcome = run(&[
        "catalog",
        "lint",
        &write(&folder, "dead.toml", &text.replace('\n', "\r\n")),
    ]);
    assert!(
        outcome.stdout.contains("dead.toml:12: error[dead-filter]"),
        "{}",
        outcome.stdout
    );
    assert!(!outcome.status.success());
}

#[test]
fn a_schema_means_the_same_however_it_was_saved() {
    let folder = TempDir::new().unwrap();
    let clean = with_schema(&folder, "a.json", r#"{"enum": ["NO", "SE"]}"#);
    for (name, schema) in [
        ("b.json", "\u{feff}{\"enum\":\r\n[\"NO\", \"SE\"]}"),
        ("c.YML", "\u{feff}enum:\r\n- NO\r\n- SE\r\n"),
    ] {
        let said = run(&[
            "catalog",
            "diff",
            &clean,
            &with_schema(&folder, name, schema),
        ])
        .succeeded();
        assert!(said.contains("changes: 0"), "{said}");
    }
    let outcome = run(&[
        "catalog",
        "diff",
        &clean,
        &with_schema(&folder, "d.yaml", "enum: [NO]"),
    ]);
    assert!(outcome.stdout.starts_with("breaking: event \"a\"") && !outcome.status.success());
}

#[test]
fn bad_schemas_are_refused_with_their_place() {
    let folder = TempDir::new().unwrap();
    let bomb = String::from_iter(
        (1..30).map(|it| format!("a{it}: &a{it} [*a{0}, *a{0}, *a{0}]\n", it - 1)),
    );
    for (name, schema, place) in [
        ("bomb.yaml", format!("a0: &a0 [x]\n{bomb}"), "line"),
        ("deep.yaml", "[".repeat(5000) + &"]".repeat(5000), "line 1"),
        ("deep.json", "[".repeat(5000) + &"]".repeat(5000), "line 1"),
        (
            "far.yaml",
            "items: { $ref: other.yaml }".into(),
            "/items/$ref",
        ),
    ] {
        run(&["check", &with_schema(&folder, name, &schema)]).failed_saying(&[name, place]);
    }
}

#[test]
fn check_refuses_a_queue_that_names_no_event() {
    let site = Site::new();
    site.write(
        "q.toml",
        "[[queue]]\nname = 'q'\nsubscriptions = ['$event/parked']",
    );
    site.run(&["check", "q.toml"]).failed_saying(&["parked"]);
}
