//! The segment log seen as Raft's log: a vote, and entries by index.

use std::collections::VecDeque;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::EntryPayload;
use topicmesh_log::{Disk, HEADER_BYTES, Log, Position, Segment};

use crate::bodies::Windows;
use crate::raft::{Commands, Entry, LogId, Vote};
use crate::record::{Content, Record};
use crate::{Fault, StoreError};

/// Raft reads an entry back to send or apply it, which for this many need not touch the disk.
const RECENT_ENTRIES: usize = 4;

/// Where one entry lies.
#[derive(Clone, Copy)]
pub struct Slot {
    pub id: LogId,
    pub frame: Position,
    /// The length of the frame's payload.
    pub length: u32,
}

/// What the records since the last checkpoint add up to.
#[derive(Default)]
pub struct Index {
    pub vote: Option<Vote>,
    /// The last entry that the checkpoint stands in for.
    pub purged: Option<LogId>,
    /// The last entry that the log itself shows to be committed.
    pub committed: Option<u64>,
    pub slots: VecDeque<Slot>,
}

impl Index {
    /// Takes account of a record, whether just written or found at start.
    pub fn note(&mut self, record: &Record, frame: Position, length: usize) {
        match *record {
            Record::Entry(id, _) if self.purged.is_some_and(|last| id.index <= last.index) => {}
            Record::Entry(id, _) => self.slots.push_back(Slot {
                id,
                frame,
                length: length as u32,
            }),
            Record::Vote(vote) => self.vote = Some(vote),
            Record::Truncate(index) => self.slots.truncate(self.count_before(index)),
            Record::Committed(index) => self.committed = Some(index),
            Record::Copies(_) => {}
        }
    }

    pub fn purge(&mut self, last: LogId) {
        self.slots.drain(..self.count_before(last.index + 1));
        self.purged = self.purged.max(Some(last));
    }

    pub fn last(&self) -> Option<LogId> {
        self.slots.back().map(|slot| slot.id).or(self.purged)
    }

    pub fn range(&self, indexes: impl RangeBounds<u64>) -> impl Iterator<Item = Slot> {
        let from = (indexes.start_bound(), std::ops::Bound::Unbounded);
        let skipped = self
            .slots
            .partition_point(|slot| !from.contains(&slot.id.index));
        let slots = self.slots.range(skipped..).copied();
        slots.take_while(move |slot| indexes.contains(&slot.id.index))
    }

    pub fn count_before(&self, index: u64) -> usize {
        self.slots.partition_point(|slot| slot.id.index < index)
    }
}

pub struct Journal {
    pub log: Log,
    pub index: Index,
    recent: VecDeque<Entry>,
    disk: Arc<dyn Disk>,
}

impl Journal {
    pub fn new(disk: Arc<dyn Disk>, log: Log, index: Index) -> Self {
        Self {
            log,
            index,
            recent: VecDeque::new(),
            disk,
        }
    }

    pub fn remember(&mut self, entry: Entry) {
        if self.recent.len() == RECENT_ENTRIES {
            self.recent.pop_front();
        }
        self.recent.push_back(entry);
    }

    pub fn forget_recent(&mut self) {
        self.recent.clear();
    }

    pub fn entries(&self, slots: impl Iterator<Item = Slot>) -> Result<Vec<Entry>, StoreError> {
        let mut windows = Windows::new(self.disk.clone());
        let read = |slot: Slot| {
            if let Some(entry) = self.recent.iter().find(|entry| entry.log_id == slot.id) {
                return Ok(entry.clone());
            }
            let content = read_entry(&mut windows, slot, |number| self.log.segment(number))?;
            Ok(entry_of(slot.id, content))
        };
        slots.map(read).collect()
    }
}

pub fn content_of(entry: &Entry) -> Content<'_> {
    match &entry.payload {
        EntryPayload::Blank => Content::Blank,
        EntryPayload::Normal(commands) => Content::Commands(&commands.0),
        EntryPayload::Membership(members) => Content::Membership(members.clone()),
    }
}

pub fn entry_of(log_id: LogId, content: Content) -> Entry {
    let payload = match content {
        Content::Blank => EntryPayload::Blank,
        Content::Commands(bytes) => EntryPayload::Normal(Commands(bytes.to_vec().into())),
        Content::Membership(members) => EntryPayload::Membership(members),
    };
    Entry { log_id, payload }
}

/// Reads an entry and verifies it, so that damage cannot spread to another member.
pub fn read_entry(
    windows: &mut Windows,
    slot: Slot,
    find: impl Fn(u32) -> Option<Segment>,
) -> Result<Content<'_>, StoreError> {
    let (disk, segment) = (windows.disk.clone(), find(slot.frame.segment));
    let frame = windows.read(slot.frame, HEADER_BYTES as u32 + slot.length, &find)?;
    let payload = segment.and_then(|segment| segment.payload(frame, slot.frame.offset));
    match payload.and_then(Record::decode) {
        Some(Record::Entry(id, content)) if id == slot.id => Ok(content),
        _ => {
            let fault = Fault::in_segment(&*disk, segment, slot.frame, "an entry has changed");
            Err(StoreError::Damaged(fault))
        }
    }
}
