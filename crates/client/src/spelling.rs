//! Between the native spelling that users write and the MQTT spelling on the wire.

use std::borrow::Cow;
use std::time::Duration;

use topicmesh_mqtt::MAX_FIELD_BYTES;
use topicmesh_topic::{
    Filter, Invalid, Level, Subscription, Syntax, Topic, forbidden_character, has_mqtt_wildcard,
};

use crate::error::{Error, Result};

pub(crate) const NATIVE_QUEUE: &str = "#P2P/QUE/";
const MQTT_QUEUE: &str = "$queue/";
const ESCAPED_HASH: &str = "%23";
/// First levels that are syntax in an MQTT filter, but plain text in a native one.
const MQTT_KEYWORDS: [&str; 3] = ["$share", "$noexport", "$native"];

/// Checks a native topic and spells it for a PUBLISH.
#[inline]
pub(crate) fn mqtt_topic(text: &str) -> Result<Cow<'_, str>> {
    spell_topic(text).map_err(|cause| Error::Topic {
        text: text.to_owned(),
        cause,
    })
}

/// Any `+` or `#` is refused. Escaping it would publish on another topic than the one asked for.
#[inline]
fn spell_topic(text: &str) -> std::result::Result<Cow<'_, str>, Invalid> {
    let topic = Topic::new(text)?;
    let spelled = match text.strip_prefix('#') {
        None => Cow::Borrowed(text),
        Some(_) if let Some(name) = text.strip_prefix(NATIVE_QUEUE) => Cow::Owned(mqtt_queue(name)),
        Some(_) => {
            let first = topic.first_level();
            let alias = mqtt_first_level(first).ok_or(Invalid::WildcardInTopic)?;
            Cow::Owned(alias + &text[first.len()..])
        }
    };
    match has_mqtt_wildcard(&spelled) {
        true => Err(Invalid::WildcardInTopic),
        false => Ok(spelled),
    }
}

/// What MQTT calls a queue. The broker's own queues start with `#`, which MQTT cannot spell.
pub(crate) fn mqtt_queue(name: &str) -> String {
    match name.strip_prefix('#') {
        Some(rest) => format!("{MQTT_QUEUE}{ESCAPED_HASH}{rest}"),
        None => format!("{MQTT_QUEUE}{name}"),
    }
}

/// The native spelling of a topic from the broker, if it differs.
#[inline]
pub(crate) fn native_topic(text: &str) -> Option<String> {
    if !text.starts_with('$') {
        return None;
    }
    if let Some(name) = text.strip_prefix(MQTT_QUEUE) {
        return Some(match name.strip_prefix(ESCAPED_HASH) {
            Some(rest) => format!("{NATIVE_QUEUE}#{rest}"),
            None => format!("{NATIVE_QUEUE}{name}"),
        });
    }
    let mut native = None;
    // Only the respelling is wanted: another broker's topics need not keep to our limits.
    let _ = Topic::from_mqtt(text, |parts| {
        native = Some(parts.concat());
        text
    });
    native
}

/// Checks a subscription and spells it for a SUBSCRIBE: in plain MQTT if that means exactly the
/// same, so that any broker understands it, and otherwise behind `$native/`.
pub(crate) fn mqtt_filter(text: &str, syntax: Syntax) -> Result<String> {
    let subscription = Subscription::parse(text, syntax).map_err(|cause| Error::Filter {
        text: text.to_owned(),
        cause,
    })?;
    Ok(match syntax {
        Syntax::Mqtt => text.to_owned(),
        Syntax::Native => plain_mqtt(&subscription).unwrap_or_else(|| format!("$native/{text}")),
    })
}

fn plain_mqtt(subscription: &Subscription<'_>) -> Option<String> {
    let levels = subscription.filter.levels().enumerate();
    let levels = levels.map(|(depth, level)| match level {
        Level::Literal(text) if depth == 0 => mqtt_first_level(text),
        Level::Literal(text) => (!has_mqtt_wildcard(text)).then(|| text.to_owned()),
        Level::Prefix(_) => None,
        Level::Any => Some("+".to_owned()),
        Level::Rest => Some("#".to_owned()),
    });
    let filter = levels.collect::<Option<Vec<_>>>()?.join("/");
    let filter = if filter == "+/#" { "#" } else { &filter };
    // `>` takes two levels in MQTT, which can pass a limit.
    Filter::mqtt(filter).ok()?;
    let noexport = if subscription.exported {
        ""
    } else {
        "$noexport/"
    };
    match subscription.share {
        Some(name) if has_mqtt_wildcard(name) => None,
        Some(name) => Some(format!("{noexport}$share/{name}/{filter}")),
        None => Some(format!("{noexport}{filter}")),
    }
}

/// A literal first level as MQTT spells it, if it can.
fn mqtt_first_level(level: &str) -> Option<String> {
    let mut spelled = String::new();
    if let Ok(topic) = Topic::new(level) {
        topic.spell_for_mqtt(&mut spelled);
    }
    let was_escaped = spelled.len() != level.len();
    (!was_escaped && !MQTT_KEYWORDS.contains(&level)).then_some(spelled)
}

/// Checks that MQTT can carry `bytes` in a binary field.
pub(crate) fn binary<'a>(name: &'static str, bytes: &'a [u8]) -> Result<&'a [u8]> {
    let problem = "it is longer than 65,535 bytes";
    match bytes.len() {
        ..=MAX_FIELD_BYTES => Ok(bytes),
        _ => Err(Error::Field { name, problem }),
    }
}

/// Checks that MQTT can carry `text` in a string field.
pub(crate) fn string<'a>(name: &'static str, text: &'a str) -> Result<&'a str> {
    binary(name, text.as_bytes())?;
    let problem = "it holds a control character or non-character";
    forbidden_character(text).map_or(Ok(text), |_| Err(Error::Field { name, problem }))
}

/// Whole seconds, rounded up, since 0 has a meaning of its own wherever MQTT counts them.
pub(crate) fn seconds(time: Duration) -> u32 {
    let seconds = time.as_nanos().div_ceil(1_000_000_000);
    seconds.try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn filters_are_plain_mqtt_where_that_is_exact() {
        for (native, mqtt) in [
            ("orders/*/placed/>", "orders/+/placed/+/#"),
            (">", "#"),
            ("a/>/b", "a/>/b"),
            ("#LOG/>", "$LOG/+/#"),
            ("#noexport/#share/g/a/*", "$noexport/$share/g/a/+"),
            ("$queue/audit", "$queue/audit"),
            ("orders/be*", "$native/orders/be*"),
            ("#share/g/c++", "$native/#share/g/c++"),
        ] {
            assert_eq!(mqtt_filter(native, Syntax::Native).unwrap(), mqtt);
        }
    }

    #[test]
    fn topics_come_back_as_they_were_written() {
        for (native, mqtt) in [
            ("a/*/>", "a/*/>"),
            ("$SYS/x", "$SYS/x"),
            ("#P2P/v:n/id/x", "$P2P/v:n/id/x"),
            ("#P2P/QUE/audit", "$queue/audit"),
            ("#P2P/QUE/#DEAD_MSG_QUEUE", "$queue/%23DEAD_MSG_QUEUE"),
        ] {
            assert_eq!(mqtt_topic(native).unwrap(), mqtt);
            assert_eq!(native_topic(mqtt).as_deref().unwrap_or(mqtt), native);
        }
    }

    #[test]
    fn topics_that_mqtt_cannot_carry_are_refused() {
        for text in ["", "a/+", "#", "#other/a", "#P2P/#", "#P2P/QUE/+", "a\n"] {
            assert!(
                matches!(mqtt_topic(text), Err(Error::Topic { .. })),
                "{text}"
            );
        }
    }

    const LEVELS: &[&str] = &[
        "a",
        "",
        "*",
        "a*",
        ">",
        "+",
        "#",
        "a+",
        "#LOG",
        "$LOG",
        "#share",
        "$share",
        "#noexport",
        "$noexport",
        "$native",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_broker_reads_the_filter_that_was_meant(
            levels in prop::collection::vec(select(LEVELS), 1..5),
        ) {
            let text = levels.join("/");
            if let Ok(meant) = Subscription::parse(&text, Syntax::Native) {
                let spelled = mqtt_filter(&text, Syntax::Native).unwrap();
                let read = Subscription::parse(&spelled, Syntax::Mqtt).unwrap();
                prop_assert!(read.filter.levels().eq(meant.filter.levels()), "{spelled}");
                prop_assert_eq!((read.share, read.exported), (meant.share, meant.exported));
            }
        }
    }
}
