//! The rules, examples and truth tables of Jakarta Messaging, section 3.8.1.

use topicmesh_selector::Selector;
use topicmesh_selector::Value::{Bool, Float, Integer, Null, Text};

use crate::{FALSE, TRUE, UNKNOWN, assert_all, selects, truth};

#[test]
fn heavy_blue_cars_are_selected() {
    let selector = "JMSType = 'car' AND color = 'blue' AND weight > 2500";
    let car = |weight| {
        [
            ("JMSType", Text("car")),
            ("color", Text("blue")),
            ("weight", weight),
        ]
    };
    assert_eq!(truth(selector, &car(Integer(2501))), TRUE);
    assert_eq!(truth(selector, &car(Integer(2500))), FALSE);
    assert_eq!(truth(selector, &car(Null)), UNKNOWN);
}

#[test]
fn and_or_and_not_follow_the_truth_tables() {
    let values = [Bool(true), Bool(false), Null];
    let and = [
        [TRUE, FALSE, UNKNOWN],
        [FALSE, FALSE, FALSE],
        [UNKNOWN, FALSE, UNKNOWN],
    ];
    let or = [
        [TRUE, TRUE, TRUE],
        [TRUE, FALSE, UNKNOWN],
        [TRUE, UNKNOWN, UNKNOWN],
    ];
    let not = [FALSE, TRUE, UNKNOWN];
    for (row, a) in values.into_iter().enumerate() {
        assert_all(not[row], &[("a", a)], &["NOT a"]);
        for (column, b) in values.into_iter().enumerate() {
            assert_all(and[row][column], &[("a", a), ("b", b)], &["a AND b"]);
            assert_all(or[row][column], &[("a", a), ("b", b)], &["a OR b"]);
        }
    }
}

#[test]
fn a_missing_property_is_unknown_except_to_is_null() {
    assert_all(
        UNKNOWN,
        &[],
        &[
            "a",
            "a = a",
            "a <> 1",
            "-a + 1 > 0",
            "a IN ('x')",
            "a NOT IN ('x')",
            "a LIKE '%'",
            "a NOT LIKE '%'",
            "a BETWEEN 1 AND 2",
            "a NOT BETWEEN 1 AND 2",
        ],
    );
    assert_all(TRUE, &[("b", Text(""))], &["a IS NULL", "b IS NOT NULL"]);
    assert_all(FALSE, &[("b", Text(""))], &["a IS NOT NULL", "b IS NULL"]);
}

#[test]
fn unlike_types_compare_false() {
    let properties = [
        ("orders", Text("2")),
        ("n", Integer(2)),
        ("yes", Bool(true)),
    ];
    assert_all(
        FALSE,
        &properties,
        &[
            "orders > 1",
            "orders = 2",
            "orders <> 2",
            "n = '2'",
            "yes = 1",
            "n IN ('2')",
            "n LIKE '2'",
            "orders >= orders",
            "yes >= yes",
        ],
    );
    assert_all(TRUE, &properties, &["n NOT IN ('2')", "n NOT LIKE '2'"]);
    assert_all(
        UNKNOWN,
        &properties,
        &["orders + 1 = 3", "+orders = 2", "orders", "n"],
    );
}

#[test]
fn between_equals_its_expansion() {
    for age in (14..=20)
        .map(Integer)
        .chain([Float(19.5), Float(f64::NAN), Text("17"), Null])
    {
        for top in [Integer(19), Null] {
            let truth = |text| truth(text, &[("age", age), ("top", top)]);
            assert_eq!(
                truth("age BETWEEN 15 AND top"),
                truth("age >= 15 AND age <= top")
            );
            assert_eq!(
                truth("age NOT BETWEEN 15 AND top"),
                truth("age < 15 OR age > top")
            );
        }
    }
}

#[test]
fn in_tests_membership() {
    for (country, listed) in [
        ("UK", true),
        ("France", true),
        ("Peru", false),
        ("uk", false),
    ] {
        let properties = [("Country", Text(country))];
        assert_all(
            Some(listed),
            &properties,
            &["Country IN ('UK', 'US', 'France')"],
        );
        assert_all(
            Some(!listed),
            &properties,
            &["Country NOT IN ('UK', 'US', 'France')"],
        );
    }
}

#[test]
fn like_matches_whole_values() {
    for (pattern, text, matches) in [
        ("'12%3'", "123", true),
        ("'12%3'", "12993", true),
        ("'12%3'", "1234", false),
        ("'l_se'", "lose", true),
        ("'l_se'", "loose", false),
        (r"'\_%' ESCAPE '\'", "_foo", true),
        (r"'\_%' ESCAPE '\'", "bar", false),
        ("'5%%' ESCAPE '%'", "5%", true),
        ("'5%%' ESCAPE '%'", "50", false),
        ("'_'", "🦀", true),
    ] {
        let properties = [("a", Text(text))];
        assert_all(Some(matches), &properties, &[&format!("a LIKE {pattern}")]);
        assert_all(
            Some(!matches),
            &properties,
            &[&format!("a NOT LIKE {pattern}")],
        );
    }
}

#[test]
fn operators_bind_in_order_of_precedence() {
    assert_all(
        TRUE,
        &[],
        &[
            "2 + 3 * 4 = 14",
            "(2 + 3) * 4 = 20",
            "10 - 3 - 2 = 5",
            "24 / 4 / 2 = 3",
            "2 - -3 = 5",
            "-(1 + 2) = -3",
            "NOT 1 = 2",
            "TRUE OR TRUE AND FALSE",
            "NOT TRUE OR TRUE",
            "2 BETWEEN 1 AND 1 + 1 AND TRUE",
            "(1 < 2) = TRUE",
        ],
    );
}

#[test]
fn keywords_ignore_case_and_names_do_not() {
    assert_all(TRUE, &[("a", Bool(true))], &["a = true aNd A is Null"]);
}

#[test]
fn names_and_text_can_hold_any_character() {
    let properties = [
        ("content-type", Text("it's")),
        ("in", Integer(1)),
        ("a\"b", Integer(2)),
        ("$größe_2", Integer(3)),
        ("notes", Integer(4)),
    ];
    assert_all(
        TRUE,
        &properties,
        &[
            r#""content-type" = 'it''s'"#,
            r#""in" = 1"#,
            r#""a""b" = 2"#,
            "$größe_2=3",
            "\tnotes\r\n=\x0c4 ",
        ],
    );
}

#[test]
fn an_empty_selector_selects_everything() {
    assert!(selects("", &[]));
    assert!(selects(" \n", &[]));
}

#[test]
fn a_selector_is_known_by_its_text() {
    fn shareable(selector: &(impl Clone + Send + Sync + ToString)) -> String {
        selector.clone().to_string()
    }
    let selector: Selector = " a=1".parse().unwrap();
    assert_eq!(shareable(&selector), " a=1");
    assert_eq!(selector, " a=1".parse().unwrap());
    assert_ne!(selector, "a = 1".parse().unwrap());
}
