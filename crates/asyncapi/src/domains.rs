//! Domains for events that come with none, or with only a name for one.

use std::collections::BTreeMap;

use topicmesh_resource::{Domain, Enforcement, Event, Template};

use crate::document::Node;
use crate::names::{Names, slug};
use crate::report::Refusal;

/// An event that needs a domain.
pub(crate) struct Member<'a> {
    pub event: &'a mut Event,
    pub channel: Node<'a>,
    /// The name that the document has for its domain.
    pub label: Option<String>,
}

/// Makes domains that do not overlap, each with the shortest prefix that sets its events apart.
pub(crate) fn assign(
    members: Vec<Member<'_>>,
    owner: &str,
    domains: &mut Vec<Domain>,
) -> Result<(), Refusal> {
    // An open stem sorts just before all that it covers.
    let mut by_stem = BTreeMap::<_, Vec<_>>::new();
    for member in members {
        by_stem
            .entry(stem(member.event.topic.as_str()))
            .or_default()
            .push(member);
    }
    let mut groups = Vec::<(String, Vec<Member<'_>>)>::new();
    for ((stem, is_whole), members) in by_stem {
        match groups.last_mut() {
            Some((last, all))
                if last
                    .strip_suffix('*')
                    .is_some_and(|it| stem.starts_with(it)) =>
            {
                all.extend(members)
            }
            _ => groups.push((if is_whole { stem } else { stem + "*" }, members)),
        }
    }
    let mut names = Names::from_iter(domains.iter().map(|it| it.name.as_str()));
    groups.reverse();
    while let Some((prefix, members)) = groups.pop() {
        let label = members.iter().find_map(|it| it.label.clone());
        let is_stranger = |it: &Member<'_>| it.label.is_some() && it.label != label;
        let next = |it: &Member<'_>| {
            let rest = it
                .event
                .topic
                .as_str()
                .strip_prefix(&prefix)?
                .strip_prefix('/')?;
            let level = rest
                .split('/')
                .next()
                .filter(|it| !it.is_empty() && !it.contains(SPECIAL))?;
            Some(format!("{prefix}/{level}"))
        };
        if members.iter().any(is_stranger) && members.iter().all(|it| next(it).is_some()) {
            let mut inner = BTreeMap::<_, Vec<_>>::new();
            for member in members {
                inner
                    .entry(next(&member).unwrap_or_default())
                    .or_default()
                    .push(member);
            }
            groups.extend(inner.into_iter().rev());
            continue;
        }
        let name = names.claim(
            &label
                .as_deref()
                .and_then(slug)
                .or(slug(&prefix))
                .unwrap_or("all".into()),
        );
        let template: Template = prefix
            .parse()
            .map_err(|why| members[0].channel.refusal(why))?;
        domains.push(Domain {
            vpn: members[0].event.vpn.clone(),
            // A document tells of one application, and others may publish under the same prefix.
            enforce: Enforcement::Warn,
            ..Domain::new(&name, label.as_deref().unwrap_or(owner), template)
        });
        for member in members {
            if is_stranger(&member) {
                member.channel.remark("changed: an event has joined another domain, since no prefix sets its own apart");
            }
            member.event.domain.clone_from(&name);
        }
    }
    Ok(())
}

/// What a prefix cannot hold as plain text.
const SPECIAL: [char; 8] = ['{', '*', '>', '$', '!', '+', '#', ' '];

/// The start of a topic, and whether that ends where a level does.
fn stem(topic: &str) -> (String, bool) {
    let lead = topic.len() - topic.trim_start_matches('/').len();
    let level = topic[lead..].split('/').next().unwrap_or_default();
    let dot = level
        .find('.')
        .filter(|_| !topic.contains('/'))
        .map(|at| at + 1);
    let cut = level.find(SPECIAL).into_iter().chain(dot).min();
    (
        topic[..lead + cut.unwrap_or(level.len())].into(),
        cut.is_none() && !level.is_empty(),
    )
}
