//! A matcher written from the rules alone, which shares no code with the crate.

use topicmesh_topic::Syntax::{self, Mqtt, Native};

pub fn matches(syntax: Syntax, filter: &str, topic: &str) -> bool {
    let mut filter: Vec<&str> = filter.split('/').collect();
    let topic: Vec<&str> = topic.split('/').collect();
    let whole_level_wildcard_first = matches!(
        (syntax, &filter[..]),
        (Native, ["*", ..] | [">"]) | (Mqtt, ["+" | "#", ..])
    );
    if whole_level_wildcard_first && topic[0].starts_with(['$', '#']) {
        return false;
    }
    filter[0] = match filter[0] {
        "$P2P" => "#P2P",
        "$LOG" => "#LOG",
        other => other,
    };
    levels_match(syntax, &filter, &topic)
}

fn levels_match(syntax: Syntax, filter: &[&str], topic: &[&str]) -> bool {
    match (syntax, filter, topic) {
        (Mqtt, ["#"], _) | (Native, [">"], [_, ..]) | (_, [], []) => true,
        (_, [pattern, filter @ ..], [level, topic @ ..]) => {
            let level_matches = match (syntax, pattern.strip_suffix('*')) {
                (Native, Some(prefix)) => level.starts_with(prefix),
                (Mqtt, _) if *pattern == "+" => true,
                _ => pattern == level,
            };
            level_matches && levels_match(syntax, filter, topic)
        }
        _ => false,
    }
}
