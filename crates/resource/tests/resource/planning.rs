use std::collections::BTreeMap;

use topicmesh_resource::Source::{Api, File};
use topicmesh_resource::{
    DEAD_MESSAGE_QUEUE, Definitions, Existing, ExistingQueue, Invalid, Manner, Queue, ResourceKind,
    Source, check_deletion, plan,
};

use crate::resources;

/// What a broker keeps of its resources, changed as plans say.
#[derive(Default)]
struct Broker {
    queues: BTreeMap<String, (Queue, Source)>,
    depths: BTreeMap<&'static str, u64>,
    definitions: Definitions,
}

impl Broker {
    fn with(source: Source, text: &str) -> Self {
        let mut broker = Self::default();
        let dead = (Queue::named(DEAD_MESSAGE_QUEUE), Api);
        broker.queues.insert(DEAD_MESSAGE_QUEUE.into(), dead);
        broker.apply(source, text).unwrap();
        broker
    }

    fn existing(&self) -> Existing<'_> {
        let queues = self.queues.values().map(|(queue, source)| ExistingQueue {
            queue,
            source: *source,
            depth: *self.depths.get(queue.name.as_str()).unwrap_or(&0),
        });
        Existing {
            queues: queues.collect(),
            definitions: self.definitions.clone().into(),
            ..Existing::default()
        }
    }

    fn apply(&mut self, source: Source, text: &str) -> Result<Vec<String>, Invalid> {
        self.change(source, text, false)
    }

    fn prune(&mut self, text: &str) -> Result<Vec<String>, Invalid> {
        self.change(Api, text, true)
    }

    /// Also checks that doing the same again would change nothing.
    fn change(&mut self, source: Source, text: &str, prune: bool) -> Result<Vec<String>, Invalid> {
        let manner = Manner {
            source,
            prune,
            scope: None,
        };
        let first = plan(&self.existing(), &resources(text), manner)?;
        for (queue, source) in first.put {
            self.queues.insert(queue.name.clone(), (queue, source));
        }
        self.queues
            .retain(|_, (queue, _)| !first.delete.contains(queue));
        self.definitions = first.definitions;
        let again = plan(&self.existing(), &resources(text), manner).unwrap();
        assert_eq!(
            (again.put, again.delete, &again.definitions),
            (vec![], vec![], &self.definitions)
        );
        Ok(first.changes.iter().map(ToString::to_string).collect())
    }

    fn declared(&self) -> Vec<&str> {
        let names = self.queues.keys().map(String::as_str);
        names.filter(|name| !name.starts_with('#')).collect()
    }

    fn priorities(&self) -> Vec<u8> {
        let policies = self.definitions.policies.iter();
        policies.filter_map(|policy| policy.0.priority).collect()
    }
}

const A_AND_ITS_DEAD: &str = "queue = [{ name = 'a', dead_message_queue = 'd' }, { name = 'd' }]";

#[test]
fn an_update_names_the_settings_that_change() {
    let mut broker = Broker::with(Api, "queue = [{ name = 'a', max_ttl = '1h' }]");
    let changes = broker.apply(
        Api,
        "queue = [{ name = 'a', egress = false }, { name = 'b' }]",
    );
    assert_eq!(
        changes.unwrap(),
        [
            r#"update queue "a": egress, max_ttl"#,
            r#"create queue "b""#
        ]
    );
}

#[test]
fn the_file_removes_only_what_it_declared() {
    let mut broker = Broker::with(File, "queue = [{ name = 'file' }]");
    broker.apply(Api, "queue = [{ name = 'api' }]").unwrap();
    assert_eq!(broker.declared(), ["api", "file"]);
    assert_eq!(broker.apply(File, "").unwrap(), [r#"delete queue "file""#]);
    assert_eq!(broker.declared(), ["api"]);
}

#[test]
fn what_the_file_has_declared_is_the_files_whoever_else_does() {
    let (plain, shut) = (
        "queue = [{ name = 'a' }]",
        "queue = [{ name = 'a', egress = false }]",
    );
    let mut broker = Broker::with(Api, plain);
    assert!(broker.apply(File, plain).unwrap().is_empty());
    broker.apply(Api, shut).unwrap();
    assert_eq!(broker.apply(File, "").unwrap(), [r#"delete queue "a""#]);
}

#[test]
fn a_queue_that_left_the_file_stays_with_its_dead_message_queue_until_it_is_empty() {
    let mut broker = Broker::with(File, A_AND_ITS_DEAD);
    broker.depths.insert("a", 3);
    let changes = broker.apply(File, "").unwrap();
    assert!(changes[0].starts_with(r#"keep queue "a""#) && changes[0].contains("messages: 3"));
    assert_eq!(
        changes[1],
        r#"keep queue "d": it is the dead message queue of "a""#
    );
    assert_eq!(broker.declared(), ["a", "d"]);

    broker.depths.clear();
    broker.apply(File, "").unwrap();
    assert!(broker.declared().is_empty());
}

#[test]
fn pruning_destroys_messages_but_spares_the_dead_message_queue() {
    let mut broker = Broker::with(Api, "queue = [{ name = 'a' }, { name = 'b' }]");
    broker.depths.insert("a", 3);
    let changes = broker.prune("queue = [{ name = 'b' }]").unwrap();
    assert_eq!(changes, [r#"delete queue "a" and its 3 messages"#]);
    assert_eq!(
        Vec::from_iter(broker.queues.keys()),
        [DEAD_MESSAGE_QUEUE, "b"]
    );
}

#[test]
fn the_default_dead_message_queue_returns_to_its_defaults_instead_of_going() {
    let mut broker = Broker::with(
        File,
        "queue = [{ name = '#DEAD_MSG_QUEUE', max_ttl = '7d' }]",
    );
    let changes = broker.apply(File, "").unwrap();
    assert_eq!(changes, [r##"update queue "#DEAD_MSG_QUEUE": max_ttl"##]);
    let refusal = check_deletion(&broker.existing(), &Queue::named(DEAD_MESSAGE_QUEUE));
    assert_eq!(refusal, Err(Invalid::Permanent));
}

#[test]
fn a_dead_message_queue_must_exist_afterwards() {
    let mut broker = Broker::with(Api, A_AND_ITS_DEAD);
    let only_a = "queue = [{ name = 'a', dead_message_queue = 'd' }]";
    assert!(broker.apply(Api, only_a).unwrap().is_empty());
    let (queue, missing) = ("a".into(), "d".into());
    assert_eq!(
        broker.prune(only_a),
        Err(Invalid::MissingDeadMessageQueue { queue, missing })
    );

    let (queue, user) = ("d".into(), "a".into());
    assert_eq!(
        check_deletion(&broker.existing(), &Queue::named("d")),
        Err(Invalid::InUse {
            queue,
            kind: topicmesh_resource::ResourceKind::Queue,
            user
        })
    );
    assert_eq!(
        check_deletion(&broker.existing(), &Queue::named("a")),
        Ok(())
    );
}

#[test]
fn a_circle_of_dead_message_queues_is_spelled_out() {
    let mut broker = Broker::with(Api, A_AND_ITS_DEAD);
    for (text, circle) in [
        (
            "queue = [{ name = 'd', dead_message_queue = 'a' }]",
            "(a -> d -> a)",
        ),
        (
            "queue = [{ name = 'd', dead_message_queue = 'd' }]",
            "(d -> d)",
        ),
    ] {
        let said = broker.apply(Api, text).unwrap_err().to_string();
        assert!(said.contains(circle), "{said}");
    }
    let converging = "queue = [{ name = 'b', dead_message_queue = 'a' }]";
    assert!(broker.apply(Api, converging).is_ok());
}

#[test]
fn only_an_empty_queue_can_be_repartitioned() {
    let mut broker = Broker::with(Api, "queue = [{ name = 'a', partitions = 2 }]");
    broker.depths.insert("a", 1);
    let wider = "queue = [{ name = 'a', partitions = 4 }]";
    assert!(matches!(
        broker.apply(Api, wider),
        Err(Invalid::Repartition { .. })
    ));
    broker.depths.clear();
    assert!(broker.apply(Api, wider).is_ok());
}

#[test]
fn nothing_can_be_given_twice() {
    let mut broker = Broker::with(Api, "");
    let queues = broker.apply(Api, "queue = [{ name = 'a' }, { name = 'a' }]");
    assert_eq!(
        queues,
        Err(Invalid::Duplicate {
            kind: ResourceKind::Queue,
            name: "a".into()
        })
    );
    let text =
        "policy = [{ topics = ['a', 'b'], priority = 1 }, { topics = ['b', 'a'], ttl = '1s' }]";
    assert_eq!(
        broker.apply(Api, text),
        Err(Invalid::Duplicate {
            kind: ResourceKind::Policy,
            name: "a, b".into()
        })
    );
}

#[test]
fn a_queue_built_in_code_is_checked_too() {
    let mut wanted = resources("");
    wanted.queues.push(Queue::named("#session/van"));
    let refusal = plan(&Existing::default(), &wanted, Manner::default());
    assert!(matches!(refusal, Err(Invalid::QueueName { .. })));
}

#[test]
fn policies_keep_their_places_unless_they_are_given_in_another_order() {
    let policies = |all: &[(&str, u8)]| -> String {
        let table = |(name, priority): &(&str, u8)| {
            format!("[[policy]]\nname = '{name}'\ntopics = ['>']\npriority = {priority}\n")
        };
        all.iter().map(table).collect()
    };
    let mut broker = Broker::with(File, &policies(&[("a", 1), ("b", 2)]));
    broker.apply(Api, &policies(&[("a", 5), ("c", 3)])).unwrap();
    assert_eq!(broker.priorities(), [5, 2, 3]);

    let changes = broker
        .apply(File, &policies(&[("b", 2), ("a", 5)]))
        .unwrap();
    assert_eq!(changes[0], r#"update policy "b": position"#);
    assert_eq!(broker.priorities(), [2, 5, 3]);

    broker.apply(File, "").unwrap();
    assert_eq!(broker.priorities(), [3]);
    assert_eq!(broker.prune("").unwrap(), [r#"delete policy "c""#]);
}
