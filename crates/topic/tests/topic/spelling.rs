//! What counts as a topic or filter, and how MQTT spells it.

use topicmesh_topic::{Filter, Invalid, Level, MAX_BYTES, MAX_LEVELS, Topic, escape_level};

/// Topics and filters of both syntaxes share these rules.
#[track_caller]
fn assert_verdict(text: &str, expected: Option<Invalid>) {
    assert_eq!(Topic::new(text).err(), expected);
    assert_eq!(from_mqtt(text).err(), expected);
    assert_eq!(Filter::native(text).err(), expected);
    assert_eq!(Filter::mqtt(text).err(), expected);
}

fn from_mqtt(text: &str) -> Result<String, Invalid> {
    let mut kept = String::new();
    let topic = Topic::from_mqtt(text, |parts| {
        let kept = &mut kept;
        kept.extend(parts.iter().copied());
        kept
    });
    topic.map(|topic| topic.to_string())
}

fn for_mqtt(text: &str) -> String {
    let mut spelling = String::new();
    Topic::new(text).unwrap().spell_for_mqtt(&mut spelling);
    spelling
}

#[test]
fn levels_may_be_empty_but_the_whole_may_not() {
    assert_verdict("", Some(Invalid::Empty));
    assert_verdict("/", None);
    assert!(Topic::new("/a//").unwrap().levels().eq(["", "a", "", ""]));
}

#[test]
fn length_is_limited_in_bytes() {
    let longest = "é".repeat(MAX_BYTES / 2);
    assert_verdict(&longest, None);
    assert_verdict(&(longest + "a"), Some(Invalid::TooLong(MAX_BYTES + 1)));
}

#[test]
fn depth_is_limited_even_when_levels_are_empty() {
    for level in ["", "abc"] {
        assert_verdict(&[level; MAX_LEVELS].join("/"), None);
        let too_deep = [level; MAX_LEVELS + 1].join("/");
        assert_verdict(&too_deep, Some(Invalid::TooDeep(MAX_LEVELS + 1)));
    }
}

#[test]
fn control_characters_and_non_characters_are_refused() {
    for c in "\0\n\u{1f}\u{7f}\u{9f}\u{fdd0}\u{fdef}\u{fffe}\u{ffff}\u{10ffff}".chars() {
        assert_verdict(&format!("a/{c}/b"), Some(Invalid::Character(c)));
    }
    for c in " ~\u{a0}\u{fdcf}\u{fdf0}\u{feff}\u{fffd}🚚".chars() {
        assert_verdict(&format!("a/{c}/b"), None);
    }
}

#[test]
fn errors_name_the_size_and_the_limit() {
    let too_long = Topic::new(&"a".repeat(5000)).unwrap_err().to_string();
    assert!(too_long.contains("5000") && too_long.contains("4096"));
    let too_deep = Topic::new(&"/".repeat(199)).unwrap_err().to_string();
    assert!(too_deep.contains("200") && too_deep.contains("128"));
}

#[test]
fn mqtt_wildcards_must_be_whole_levels() {
    for text in ["+", "#", "+/+", "/#", "a/+/#", "+/", "a*/>"] {
        assert!(Filter::mqtt(text).is_ok(), "{text}");
    }
    for text in ["a+", "+a", "++", "a/+b/c", "a#", "#a", "#/", "a/#/b", "+#"] {
        let verdict = Filter::mqtt(text);
        assert_eq!(verdict, Err(Invalid::MisplacedWildcard), "{text}");
    }
}

#[test]
fn native_wildcards_are_plain_characters_out_of_position() {
    use Level::{Literal, Prefix};
    let filter = Filter::native(">/*a/a*b/a**/+/#/a>").unwrap();
    let literals = |texts: &'static [&str]| texts.iter().copied().map(Literal);
    let expected = literals(&[">", "*a", "a*b"])
        .chain([Prefix("a*")])
        .chain(literals(&["+", "#", "a>"]));
    assert!(filter.levels().eq(expected));
}

#[test]
fn an_mqtt_topic_holds_no_mqtt_wildcard() {
    for text in ["+", "a/#", "a+b", "#LOG/INFO"] {
        assert_eq!(from_mqtt(text), Err(Invalid::WildcardInTopic), "{text}");
    }
    assert_eq!(from_mqtt("a/*/>").unwrap(), "a/*/>");
}

#[test]
fn aliases_translate_both_ways() {
    for (mqtt, native) in [("$P2P/v:n/1", "#P2P/v:n/1"), ("$LOG", "#LOG")] {
        assert_eq!(from_mqtt(mqtt).unwrap(), native);
        assert_eq!(for_mqtt(native), mqtt);
        let filter = Filter::mqtt(mqtt).unwrap();
        assert!(filter.matches(Topic::new(native).unwrap()));
    }
}

#[test]
fn only_a_whole_first_level_is_an_alias() {
    for text in ["$LOGS/a", "$log/a", "a/$LOG", "/$P2P", "$SYS/a"] {
        assert_eq!(from_mqtt(text).unwrap(), text);
        assert!(
            Filter::mqtt(text)
                .unwrap()
                .matches(Topic::new(text).unwrap())
        );
    }
}

#[test]
fn mqtt_wildcards_in_a_native_topic_are_percent_encoded() {
    assert_eq!(for_mqtt("c++/é#/+"), "c%2B%2B/é%23/%2B");
    assert_eq!(for_mqtt("#LOGS/#LOG"), "%23LOGS/%23LOG");
    assert_eq!(for_mqtt("#P2P/#"), "$P2P/%23");
}

#[test]
fn an_escaped_name_is_one_literal_level_in_either_syntax() {
    assert_eq!(escape_level("a/b%2F é"), "a%2Fb%252F é");
    for name in ["a/b", "*", "a*", ">", "+", "#"] {
        let level = escape_level(name);
        for filter in [Filter::native(&level), Filter::mqtt(&level)] {
            assert!(filter.unwrap().levels().eq([Level::Literal(&level)]));
        }
    }
}
