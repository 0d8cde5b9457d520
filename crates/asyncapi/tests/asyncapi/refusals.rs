use topicmesh_asyncapi::{MAX_BYTES, import};

use crate::{BILLING, imported, with_payload};

#[track_caller]
fn assert_refused(text: &str, expected: &[&str]) {
    // Unoptimised, the YAML parser needs a main thread's stack to reach the limit on nesting.
    let (thread, text) = (
        std::thread::Builder::new().stack_size(8 << 20),
        text.to_owned(),
    );
    let outcome = thread.spawn(move || import(text.as_bytes()).map(|_| ()));
    let said = outcome.unwrap().join().unwrap().unwrap_err().to_string();
    assert!(expected.iter().all(|it| said.contains(it)), "{said}");
}

fn reference(name: impl std::fmt::Display) -> String {
    format!("{{$ref: '#/components/schemas/s{name}'}}")
}

/// Schemas of which each is made from the next.
fn ladder(steps: usize, step: impl Fn(&str) -> String) -> String {
    let all = (0..steps).map(|at| format!("    s{at}: {}\n", step(&reference(at + 1))));
    format!("{}    s{steps}: {{type: string}}\n", String::from_iter(all))
}

#[test]
fn a_broken_reference_is_named_with_its_place() {
    let place = "line 7, /channels/a/messages/m/payload/$ref";
    assert_refused(
        &with_payload(&reference(9), "    s0: {}"),
        &[place, "is broken", "has no \"s9\""],
    );
}

#[test]
fn urls_and_files_are_not_followed() {
    for target in [
        "https://schemas.invalid/a.json",
        "other.yaml#/a",
        "file:///a.json",
    ] {
        assert_refused(
            &with_payload(&format!("{{$ref: '{target}'}}"), ""),
            &["line 7", "nothing is ever fetched"],
        );
    }
}

#[test]
fn a_cycle_that_reaches_no_value_is_refused() {
    for schema in [
        reference(0),
        format!("{{allOf: [{}]}}", reference(0)),
        reference("0/x"),
    ] {
        assert_refused(
            &with_payload(&reference(0), &format!("    s0: {schema}")),
            &["line 10", "cycle"],
        );
    }
}

#[test]
fn reference_bombs_are_refused() {
    let title = "x".repeat(1000);
    let doubling = ladder(25, |next| {
        format!("{{title: {title}, allOf: [{next}, {next}]}}")
    });
    assert_refused(
        &with_payload(&reference(0), &doubling),
        &["/components/schemas/", "expand"],
    );
    let avro = format!("{{schemaFormat: avro, schema: {}}}", reference(0));
    assert_refused(
        &with_payload(&avro, &doubling),
        &["/components/schemas/", "expand"],
    );
    assert_refused(
        &with_payload(&reference(0), &ladder(100, str::to_owned)),
        &["chain"],
    );
}

#[test]
fn a_schema_that_many_fields_share_is_copied_once() {
    let schemas = ladder(25, |next| {
        format!("{{properties: {{a: {next}, b: {next}}}}}")
    });
    assert!(imported(&with_payload(&reference(0), &schemas)).toml.len() < 10_000);
}

#[test]
fn a_payload_may_refer_to_a_thousand_schemas_and_no_more() {
    let document = |steps| {
        with_payload(
            &reference(0),
            &ladder(steps, |next| format!("{{items: {next}}}")),
        )
    };
    assert!(imported(&document(1000)).toml.contains("s1000"));
    assert_refused(&document(1001), &["more than 1000 schemas"]);
}

#[test]
fn alias_bombs_are_refused() {
    let levels = (0..30).map(|at| format!("a{}: &a{} [*a{at}, *a{at}, *a{at}]\n", at + 1, at + 1));
    assert_refused(
        &format!("asyncapi: 3.0.0\na0: &a0 x\n{}", String::from_iter(levels)),
        &["line ", "aliases"],
    );
    let long = format!(
        "asyncapi: 3.0.0\na: &a {}\nb: [{}]",
        "x".repeat(100_000),
        "*a,".repeat(10_000)
    );
    assert_refused(&long, &["line ", "aliases"]);
}

#[test]
fn deep_nesting_is_refused() {
    for depth in [70, 100_000] {
        assert_refused(
            &format!(
                "asyncapi: 3.0.0\na: {}{}",
                "[".repeat(depth),
                "]".repeat(depth)
            ),
            &["line 2", "nests"],
        );
    }
}

#[test]
fn an_oversize_file_is_refused() {
    assert_refused(&" ".repeat(MAX_BYTES + 1), &["larger than 32 MiB"]);
}

#[test]
fn other_documents_are_told_apart() {
    assert_refused(
        "info: {}\nasyncapi: 1.2.0",
        &["line 2, /asyncapi", "2.x or 3.x"],
    );
    assert_refused("openapi: 3.0.0", &["this is OpenAPI"]);
    assert_refused(
        "asyncapi: 3.0.0\nchannels: 5",
        &["line 2, /channels", "nothing to import"],
    );
    assert_refused("asyncapi: 3.0.0\na: 1\na: 2", &["line 3", "duplicate"]);
    for text in ["", "some words", "[1]"] {
        assert_refused(text, &["not AsyncAPI"]);
    }
}

#[test]
fn a_damaged_document_is_refused_or_gives_a_file_that_can_be_read() {
    let mut random = fastrand::Rng::with_seed(7);
    let values = [
        "[]",
        "{}",
        "5",
        "null",
        "''",
        "'{'",
        "[[a]]",
        "{$ref: '#'}",
        "true",
        "a/>",
    ];
    for _ in 0..200 {
        let mut lines = Vec::from_iter(BILLING.lines().map(String::from));
        let line = &mut lines[random.usize(..BILLING.lines().count())];
        line.truncate(line.find(':').map_or(0, |at| at + 1));
        *line += &format!(" {}", random.choice(values).unwrap());
        if let Ok(import) = import(lines.join("\n").as_bytes()) {
            assert_eq!(toml::from_str(&import.toml), Ok(import.resources));
        }
    }
}
