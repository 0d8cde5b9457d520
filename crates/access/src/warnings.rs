//! Definitions that are valid, but probably protect less than their author thinks.

use topicmesh_resource::{
    Acl, Definitions, Permission, Queue, Resource, Stance, Template, Variable,
};
use topicmesh_topic::{Filter, Level, QUEUE_PREFIX, Topic, algebra};

use crate::names::Names;
use crate::rule::TopicRule;

/// One sentence for each doubtful thing in the VPN `scope`, or in any.
pub fn warnings(definitions: &Definitions, queues: &[Queue], scope: Option<&str>) -> Vec<String> {
    let mut warnings = Vec::new();
    let acls: Vec<_> = definitions
        .acls
        .iter()
        .map(|(acl, _)| (acl, TopicRule::new(&acl.publish)))
        .collect();
    for queue in queues {
        let acls = acls.iter().filter(|(acl, _)| acl.vpn == queue.vpn);
        let network_topic = [QUEUE_PREFIX, &queue.name].concat();
        let Ok(topic) = Topic::new(&network_topic) else {
            continue;
        };
        let names_it = |it: &Template| {
            it.filter().as_str().starts_with(QUEUE_PREFIX) && it.filter().matches(topic)
        };
        let is_guarded = acls
            .clone()
            .any(|(acl, _)| acl.publish.exceptions.iter().any(names_it));
        for (acl, publish) in acls {
            if is_guarded && !publish.allows(topic, ANYBODY) {
                warnings.extend(side_door(queue, acl));
            }
            warnings.extend(side_window(queue, acl));
        }
    }
    for (user, _) in definitions
        .users
        .iter()
        .filter(|(user, _)| user.keep_password && user.is_within(scope))
    {
        warnings.push(format!(
            "user {:?} has `keep_password`, so it has no password unless the broker had one for it",
            user.name
        ));
    }
    warnings
}

/// Names that stand for themselves.
const ANYBODY: Names<'_> = Names {
    user: Some("$client-username"),
    client_id: Some("$client-id"),
};

/// A profile that may not send to a queue can feed it all the same.
fn side_door(queue: &Queue, acl: &Acl) -> Option<String> {
    let exceptions = || acl.publish.exceptions.iter();
    let open = attracted(queue).find(|filter| match acl.publish.default {
        Stance::Allow => !exceptions().any(|barred| barred.filter().contains(filter)),
        Stance::Disallow => exceptions().any(|allowed| feeds(allowed, filter, queue)),
    })?;
    Some(format!(
        "the ACL profile {:?} may not send to queue {:?}, but can reach it through its \
         subscription {open}; bar those topics too, or remove the subscription",
        acl.name, queue.name
    ))
}

/// A queue's permission lets a profile read what its exceptions bar.
fn side_window(queue: &Queue, acl: &Acl) -> Option<String> {
    let is_open = queue.permission >= Permission::Browse && acl.subscribe.default == Stance::Allow;
    let network_topic = [QUEUE_PREFIX, &queue.name].concat();
    let (topic, mut barred) = (
        Topic::new(&network_topic).ok()?,
        acl.subscribe.exceptions.iter(),
    );
    if !is_open || barred.clone().any(|it| it.filter().matches(topic)) {
        return None;
    }
    let barred = barred.find(|it| attracted(queue).any(|filter| feeds(it, filter, queue)))?;
    Some(format!(
        "the ACL profile {:?} may not subscribe to {barred}, but can read it from queue {:?}; add \
         the exception {topic}, or give the queue an `owner` instead of a `permission`",
        acl.name, queue.name
    ))
}

fn attracted(queue: &Queue) -> impl Iterator<Item = &Filter<'static>> {
    let subscriptions = queue.subscriptions.iter().filter(|it| !it.is_exception);
    subscriptions
        .map(|it| &it.filter)
        .filter(|it| !is_excepted(it, queue))
}

fn is_excepted(filter: &Filter<'_>, queue: &Queue) -> bool {
    queue
        .subscriptions
        .iter()
        .any(|it| it.is_exception && it.filter.contains(filter))
}

/// Whether, for some client, a topic of `template` gets into `queue` through `filter`.
fn feeds(template: &Template, filter: &Filter<'_>, queue: &Queue) -> bool {
    let levels = template.filter().levels().map(|level| match level {
        Level::Literal(text) if Variable::named(text).is_some() => Level::Any,
        _ => level,
    });
    algebra::overlaps(levels, filter.levels()) && !is_excepted(template.filter(), queue)
}
