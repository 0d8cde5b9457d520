//! Changes to domains and to the root schema, which break by refusing what used to pass.

use hashbrown::HashMap;
use topicmesh_resource::{Domain, Enforcement};

use super::{Change, Comparison, Pair, User, changed_keys, pairs};
use crate::index::Events;
use crate::uses::Role;

pub fn compare<'a>(it: &Comparison<'a>, changes: &mut Vec<Change>) {
    let (pairs, old, new) = (
        pairs(it.old.domains(), it.new.domains()),
        it.old.root(),
        it.new.root(),
    );
    if pairs.is_empty() && old == new {
        return;
    }
    // Those whose filters are none of the events, by the new domain that they are in.
    let mut strays = HashMap::<Option<&str>, Vec<&User<'_>>>::new();
    for user in it
        .users
        .iter()
        .filter(|it| matches!(it.0.role, Role::Publishes | Role::Consumes))
    {
        let filter = user.1.interest.filter();
        if !filter.is_reserved()
            && user.1.events(&it.before, &it.before.live).is_empty()
            && user.1.events(&it.after, &it.after.live).is_empty()
        {
            strays
                .entry(it.new.domain_holding(filter).map(|it| &*it.name))
                .or_default()
                .push(user);
        }
    }
    let strays_of =
        |domain: Option<&'a str>| it.parties(strays.get(&domain).into_iter().flatten().copied());
    let rejects = |domain: &Domain| domain.enforce == Enforcement::Reject;
    let root_rejects = [old, new].map(|it| it.enforce == Some(Enforcement::Reject));
    if root_rejects == [false, true] {
        changes.push(Change::new(
            new,
            true,
            "topics that are in no domain are now refused",
            strays_of(None),
        ));
    }
    let judged: &[&str] = if root_rejects == [false, true] {
        &["enforce"]
    } else {
        &[]
    };
    changes.extend(changed_keys(old, new, judged).map(|what| Change::compatible(new, what)));
    let claim = |new: &'a Domain, what: String| {
        let breaks = if rejects(new) {
            strays_of(Some(&new.name))
        } else {
            Vec::new()
        };
        Change::new(new, !breaks.is_empty(), what, breaks)
    };
    for pair in pairs {
        match pair {
            Pair::Added(new) => changes.push(claim(
                new,
                format!("it is new, with the prefix {}", new.prefix),
            )),
            Pair::Removed(old) if root_rejects[1] && !rejects(old) => {
                changes.push(Change::new(
                    old,
                    true,
                    "it is removed, and topics that are in no domain are refused",
                    Vec::new(),
                ));
            }
            Pair::Removed(old) => changes.push(Change::compatible(old, "it is removed")),
            Pair::Changed(old, new) => {
                let mut judged = vec!["prefix"];
                if old.prefix != new.prefix {
                    changes.push(claim(
                        new,
                        format!("its prefix changes from {} to {}", old.prefix, new.prefix),
                    ));
                }
                if rejects(new) && !rejects(old) {
                    judged.push("enforce");
                    changes.push(Change::new(
                        new,
                        true,
                        "messages that break the catalog are now refused",
                        strays_of(Some(&new.name)),
                    ));
                }
                if rejects(new) && new.check_payloads && !old.check_payloads {
                    judged.push("check_payloads");
                    let is_checked = |&at: &u32| {
                        let event = &it.before.event(at).event;
                        event.domain == old.name && event.json_schema().is_some()
                    };
                    let checked = Events::from_iter(it.before.live.iter().filter(is_checked));
                    let publishers = it.users.iter().filter(|user| {
                        user.0.role == Role::Publishes
                            && !user.1.events(&it.before, &checked).is_empty()
                    });
                    changes.push(Change::new(
                        new,
                        !checked.is_empty(),
                        "payloads that break their schemas are now refused",
                        it.parties(publishers),
                    ));
                }
                changes.extend(
                    changed_keys(old, new, &judged).map(|what| Change::compatible(new, what)),
                );
            }
        }
    }
}
