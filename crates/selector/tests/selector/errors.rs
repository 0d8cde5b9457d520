//! What is refused, and the limits.

use topicmesh_selector::{Cause, MAX_BYTES, MAX_DEPTH, Selector, Value};

use crate::selects;

fn cause(text: &str) -> Cause {
    Selector::parse(text).expect_err(text).cause
}

#[test]
fn an_error_gives_the_column_the_cause_and_the_fix() {
    assert_eq!(
        Selector::parse("größe != 3").unwrap_err().to_string(),
        "invalid selector at column 7: != is not an operator; write <>"
    );
}

#[test]
fn bad_syntax_and_bad_types_are_refused_where_they_stand() {
    for (text, column, advice) in [
        ("a =", 4, "add a name or a value"),
        ("a = 'x''", 5, "add the closing '"),
        ("\"a = 1", 1, "add the closing \""),
        ("(a = 1", 7, "add a closing parenthesis"),
        ("a = 1)", 6, "end the selector"),
        ("a = 1 = 2", 7, "a comparison cannot come here"),
        ("a\0", 2, r"'\0' has no meaning"),
        ("a && b", 3, "write AND"),
        ("a = NULL", 5, "write IS NULL"),
        ("like = 1", 1, "LIKE cannot come here"),
        ("a IS 1", 6, "write NULL"),
        ("a NOT b", 7, "write BETWEEN, IN or LIKE"),
        ("a BETWEEN 1 OR 2", 13, "write AND"),
        ("a IN ()", 7, "text in single quotes"),
        ("a IN ('x', 1)", 12, "text in single quotes"),
        ("a LIKE \"x\"", 8, "text in single quotes"),
        ("a LIKE 'x' ESCAPE ''", 19, "not one character"),
        ("a LIKE 'x' ESCAPE 'ab'", 19, "not one character"),
        ("a LIKE 'x!' ESCAPE '!'", 8, "ends with its escape"),
        ("a + 1", 1, "a number, not a condition"),
        ("a AND 'x'", 7, "text, not a condition"),
        ("NOT 1", 5, "a number, not a condition"),
        ("a > 'x'", 5, "use a number"),
        ("-TRUE = a", 2, "use a number"),
        ("'x' + 1 = a", 1, "use a number"),
        ("a BETWEEN 'a' AND 'z'", 11, "use a number"),
        (
            "content-type = 'x'",
            16,
            "a number cannot be compared with text",
        ),
        ("content-type LIKE 'x'", 1, "double quotes"),
        ("1 IS NULL", 1, "only a property"),
    ] {
        let error = Selector::parse(text).expect_err(text);
        assert_eq!(error.column, column, "{text}: {error}");
        assert!(error.to_string().contains(advice), "{text}: {error}");
    }
}

#[test]
fn numbers_that_java_refuses_are_refused() {
    for literal in [
        "08", "0x", "0b2", "1_", "1._0", "1e", "1.2.3", "1.0L", "1x", "0x1.8",
    ] {
        assert_eq!(cause(literal), Cause::MalformedNumber, "{literal}");
    }
    for literal in [
        "9223372036854775808",
        "-9223372036854775809",
        "0x1_0000_0000_0000_0000",
    ] {
        assert_eq!(cause(literal), Cause::IntegerRange, "{literal}");
    }
    for literal in ["1e309", "1e-400", "1e39f", "0x1p1024", "0x1p99999"] {
        assert_eq!(cause(literal), Cause::FloatRange, "{literal}");
    }
}

#[test]
fn length_is_limited_in_bytes() {
    assert!(Selector::parse(&"a".repeat(MAX_BYTES)).is_ok());
    assert_eq!(
        cause(&format!("a{}", "é".repeat(MAX_BYTES / 2))),
        Cause::TooLong
    );
}

#[test]
fn nesting_is_limited() {
    for (open, close) in [("(", ")"), ("NOT ", ""), ("-", ""), ("+", "")] {
        let nest = |depth| format!("{}a = 1{}", open.repeat(depth), close.repeat(depth));
        assert!(selects(&nest(MAX_DEPTH), &[("a", Value::Integer(1))]));
        assert_eq!(cause(&nest(MAX_DEPTH + 1)), Cause::TooDeep);
        assert_eq!(cause(&nest(490)), Cause::TooDeep);
    }
}

#[test]
fn the_longest_and_deepest_selectors_fit_half_a_default_stack() {
    let deepest = (0..MAX_DEPTH).fold("TRUE".to_owned(), |inner, _| {
        format!("FALSE OR TRUE AND TRUE = ({inner})")
    });
    let selectors = [
        format!("{}1>9", "1+".repeat(998)),
        format!("{}1=1", "1*".repeat(998)),
        format!("{}TRUE", "a OR ".repeat(399)),
        format!("{}TRUE", "TRUE AND ".repeat(221)),
        deepest,
    ];
    let thread = std::thread::Builder::new().stack_size(1024 * 1024);
    let run = thread.spawn(move || selectors.iter().all(|text| selects(text, &[])));
    assert!(run.unwrap().join().unwrap());
}

#[test]
fn the_longest_patterns_match_long_text() {
    let text = "a".repeat(10_000);
    let like =
        |pattern: String, text| selects(&format!("a LIKE'{pattern}'"), &[("a", Value::Text(text))]);
    assert!(!like("%a".repeat(995) + "b", &text));
    assert!(like("%a".repeat(996), &text));
    assert!(like("_".repeat(1992), &text[..1992]));
    assert!(!like("_".repeat(1992), &text[..1993]));
}
