//! The prefixes that may come before a filter.

use topicmesh_topic::Syntax::{self, Mqtt, Native};
use topicmesh_topic::{Filter, Invalid, MAX_BYTES, Subscription};

fn plain(filter: &str, syntax: Syntax) -> Subscription<'_> {
    Subscription {
        filter: Filter::new(filter, syntax).unwrap(),
        share: None,
        exported: true,
    }
}

#[test]
fn each_syntax_has_its_own_spelling_of_the_prefixes() {
    for (syntax, sigil) in [(Native, '#'), (Mqtt, '$')] {
        for (prefixes, share, exported) in [
            ("", None, true),
            ("@share/g/", Some("g"), true),
            ("@noexport/", None, false),
            ("@noexport/@share/g/", Some("g"), false),
        ] {
            let text = prefixes.replace('@', &sigil.to_string()) + "a/b";
            let expected = Subscription {
                share,
                exported,
                ..plain("a/b", syntax)
            };
            assert_eq!(Subscription::parse(&text, syntax), Ok(expected));
        }
    }
}

#[test]
fn native_switches_syntax_wherever_it_stands_among_the_prefixes() {
    let expected = Subscription {
        share: Some("g"),
        exported: false,
        ..plain("a*/>", Native)
    };
    for text in [
        "$native/#noexport/#share/g/a*/>",
        "$noexport/$native/#share/g/a*/>",
        "$noexport/$share/g/$native/a*/>",
    ] {
        assert_eq!(Subscription::parse(text, Mqtt).unwrap(), expected, "{text}");
    }
}

#[test]
fn what_only_resembles_a_prefix_is_part_of_the_filter() {
    for (text, syntax) in [
        ("$shared/g/a", Mqtt),
        ("$noexport", Mqtt),
        ("a/$share/g/b", Mqtt),
        ("$share/g/a", Native),
        ("$native/a", Native),
        ("!a/>", Native),
    ] {
        assert_eq!(Subscription::parse(text, syntax), Ok(plain(text, syntax)));
    }
}

#[test]
fn a_share_needs_a_name_without_wildcards() {
    for (text, syntax) in [
        ("$share/", Mqtt),
        ("$share/g", Mqtt),
        ("$share//a", Mqtt),
        ("$share/+/a", Mqtt),
        ("$share/g#/a", Mqtt),
        ("#share/g*/a", Native),
        ("#share/>/a", Native),
    ] {
        let verdict = Subscription::parse(text, syntax);
        assert_eq!(verdict, Err(Invalid::ShareName), "{text}");
    }
    let verdict = Subscription::parse("$share/\0/a", Mqtt);
    assert_eq!(verdict, Err(Invalid::Character('\0')));
}

#[test]
fn a_valid_filter_must_follow_the_prefixes() {
    for text in ["$share/g/", "$noexport/", "$native/"] {
        let verdict = Subscription::parse(text, Mqtt);
        assert_eq!(verdict, Err(Invalid::Empty), "{text}");
    }
    let verdict = Subscription::parse("$share/g/a#", Mqtt);
    assert_eq!(verdict, Err(Invalid::MisplacedWildcard));
}

#[test]
fn prefixes_do_not_count_against_the_length_limit() {
    let filter = "a".repeat(MAX_BYTES);
    let text = format!("$share/g/{filter}");
    let subscription = Subscription::parse(&text, Mqtt).unwrap();
    assert_eq!(subscription.filter.as_str(), filter);
}
