//! Disk use while messages expire into a dead message queue that nobody reads.

use std::sync::Arc;
use std::time::Duration;

use topicmesh_log::simulation::SimulatedDisk;
use topicmesh_message::{Message, Mode, Origin, Retention, VpnId};
use topicmesh_resource::{Queue, QueueKind, Source, Span};
use topicmesh_spool::{Command, Leader, Publication, SessionLimits, encode_content};
use topicmesh_topic::Topic;

use crate::fixture::{SEGMENT, SMALL, Spool, content};

const LENGTH: usize = 1000;

#[test]
fn expired_messages_do_not_pin_the_log() {
    let disk = SimulatedDisk::new(1, 1 << 30);
    let Spool { mut store, state } = Spool::on(Arc::new(disk.clone()), SMALL).unwrap();
    let limits = SessionLimits {
        max_size: u64::MAX,
        reject_when_full: false,
    };
    let mut leader = Leader::new(state, limits, 0);
    let mut create =
        |queue| leader.put_queue(VpnId::DEFAULT, QueueKind::Administered, Source::Api, queue);
    let (busy, dead) = (create(Queue::named("busy")), create(Queue::named("dead")));
    let unread = create(Queue {
        max_ttl: Some(Span(Duration::from_secs(100))),
        dead_message_queue: Some("dead".into()),
        ..Queue::named("unread")
    });

    for n in 0..1500 {
        let message = Message {
            topic: Topic::new("orders").unwrap(),
            payload: &content(n, LENGTH),
            properties: &[],
            mode: Mode::Persistent,
            retention: Retention::None,
            vpn: VpnId::DEFAULT,
            origin: Origin::Broker,
        };
        let mut encoded = Vec::new();
        encode_content(&message, &mut encoded);
        // About one in each segment, and none so late that it is still alive at the end.
        let is_stuck = n % 30 == 0 && n < 1200;
        let publication = Publication {
            message: &message,
            content: &encoded,
            targets: &[if is_stuck { unread } else { busy }],
        };
        leader.now = n * 1000;
        leader.enqueue(publication, &mut store).unwrap();
        leader.state.execute(Command::Purge { queue: busy });
        leader.ring(&mut store, 1 << 20).unwrap();
        while store.maintain(&mut leader.state).unwrap() == Some(Duration::ZERO) {}

        let (used, live) = (disk.used(), (n / 30 + 1) * LENGTH as u64);
        assert!(used < 2 * live + 8 * SEGMENT, "{used} bytes hold {live}");
    }
    store.close(leader.state).unwrap();
    let mut spool = Spool::on(Arc::new(disk), SMALL).unwrap();
    assert_eq!(spool.messages(unread), []);
    assert_eq!(spool.messages(dead).len(), 40);
}
