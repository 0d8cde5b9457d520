//! Queues that undo what a profile guards.

use crate::resources;

fn warnings(queue: &str, rule: &str) -> Vec<String> {
    let (wanted, definitions) = resources(&format!(
        "[[queue]]\nname = 'pay'\n{queue}\n[[acl]]\nname = 'p'\n{rule}"
    ));
    topicmesh_access::warnings(&definitions, &wanted.queues, None)
}

#[test]
fn a_guarded_queue_must_not_subscribe_to_what_is_open() {
    let bar =
        |also| format!("publish = {{ default = 'allow', exceptions = ['#P2P/QUE/pay'{also}] }}");
    let subscribed = "subscriptions = ['payments/>']";
    let found = warnings(subscribed, &bar(""));
    assert!(
        matches!(&found[..], [one] if one.contains("its subscription payments/>")),
        "{found:?}"
    );
    assert!(warnings(subscribed, &bar(", 'payments/>'")).is_empty());
    assert!(warnings("", &bar("")).is_empty());
    assert!(warnings(subscribed, "publish.exceptions = ['payments/>']").is_empty());
}

#[test]
fn a_queue_that_anyone_may_read_must_not_hold_what_is_barred() {
    let bar = |also| format!("subscribe = {{ default = 'allow', exceptions = ['hr/>'{also}] }}");
    let open = |also| format!("permission = 'consume'\nsubscriptions = ['>'{also}]");
    assert_eq!(warnings(&open(""), &bar("")).len(), 1);
    assert!(warnings(&open(", '!hr/>'"), &bar("")).is_empty());
    assert!(warnings(&open(""), &bar(", '#P2P/QUE/pay'")).is_empty());
    assert!(warnings("subscriptions = ['>']", &bar("")).is_empty());
}
