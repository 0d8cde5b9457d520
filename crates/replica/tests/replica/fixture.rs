//! A store with its state, and the few commands that the tests need.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use topicmesh_log::{Directory, Disk};
use topicmesh_message::VpnId;
use topicmesh_replica::{Options, Store, StoreError};
use topicmesh_resource::{self as resource, QueueKind, Source};
use topicmesh_spool::{Bodies, Command, Header, MessageId, QueueId, State, Stored};

pub const SEGMENT: u64 = 32 << 10;

/// Small enough to fill many segments quickly, and with nothing left to a clock or a thread.
pub const SMALL: Options = Options {
    segment_bytes: SEGMENT,
    headroom_bytes: 4 << 10,
    interval: Duration::from_nanos(1),
    background_threads: false,
};

pub struct Spool {
    pub store: Store,
    pub state: State,
}

/// The content of the `n`th test message.
pub fn content(n: u64, length: usize) -> Vec<u8> {
    let mut content = format!("<message {n}>").into_bytes();
    content.extend_from_slice(&vec![n as u8; length]);
    content.truncate(length);
    content
}

impl Spool {
    pub fn on(disk: Arc<dyn Disk>, options: Options) -> Result<Self, StoreError> {
        Store::open_on(disk, options).map(|(store, state)| Self { store, state })
    }

    pub fn at(directory: &Path) -> Result<Self, StoreError> {
        Self::on(Arc::new(Directory::create(directory)?), SMALL)
    }

    pub fn create_queue(&mut self, name: &str) -> QueueId {
        let queue = self.state.next_queue_id();
        let settings = Arc::new(resource::Queue::named(name));
        let (kind, source) = (QueueKind::Administered, Source::Api);
        self.state.execute(Command::PutQueue {
            queue,
            vpn: VpnId::DEFAULT,
            kind,
            source,
            settings,
        });
        queue
    }

    /// Adds a message to the pending entry, unless the store has no room for it.
    pub fn enqueue(&mut self, targets: &[QueueId], content: &[u8]) -> Option<MessageId> {
        let header = Header {
            stored_at: 0,
            priority: 4,
            expires_at: None,
            not_before: None,
            dead: None,
        };
        let mut body = Vec::new();
        Stored { header, content }.encode(&mut body);
        if !self
            .store
            .has_room(self.state.pending().len() + body.len() + 32)
        {
            return None;
        }
        let id = self.state.next_message_id();
        self.state.execute(Command::Enqueue {
            id,
            targets: targets.into(),
            key: 0,
            body: &body,
        });
        Some(id)
    }

    pub fn remove(&mut self, queue: QueueId, id: MessageId) {
        let entry = self.state.queue(queue).unwrap().find(id).unwrap();
        self.state.execute(Command::Remove { queue, entry });
    }

    /// Commits, and maintains until the store has no more to do at once.
    pub fn settle(&mut self) -> Result<(), StoreError> {
        self.store.commit(&mut self.state)?;
        for _ in 0..10_000 {
            if self.store.maintain(&mut self.state)? != Some(Duration::ZERO) {
                return Ok(());
            }
        }
        panic!("upkeep never ends");
    }

    pub fn publish(&mut self, queue: QueueId, content: &[u8]) -> MessageId {
        let id = self.enqueue(&[queue], content).expect("there is room");
        self.settle().unwrap();
        id
    }

    /// What a queue holds, in order.
    pub fn messages(&mut self, queue: QueueId) -> Vec<(MessageId, Vec<u8>)> {
        let entries = self
            .state
            .queue(queue)
            .unwrap()
            .oldest(MessageId(0), usize::MAX);
        let read = |id| {
            let body = self.store.read(self.state.location(id).unwrap()).unwrap();
            (id, Stored::decode(body).unwrap().content.to_vec())
        };
        entries.iter().map(|entry| entry.id).map(read).collect()
    }

    pub fn close(self) {
        self.store.close(self.state).unwrap();
    }
}

/// The files in a directory whose names contain `part`, in order.
pub fn files(directory: &Path, part: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let is_wanted = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().contains(part);
    let mut paths: Vec<_> = paths.filter(is_wanted).collect();
    paths.sort();
    paths
}

/// Where the `n`th test message begins in some bytes.
pub fn find_message(bytes: &[u8], n: u64) -> Option<usize> {
    let mark = format!("<message {n}>");
    bytes
        .windows(mark.len())
        .position(|window| window == mark.as_bytes())
}
