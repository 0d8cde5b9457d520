//! The segment log seen as Raft's log: a vote, and entries by index.

use std::collections::VecDeque;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::EntryPayload;
use topicmesh_log::{Disk, DiskError, HEADER_BYTES, Log, Position, Segment};

use crate::bodies::Windows;
use crate::raft::{Commands, Entry, LogId, Vote};
use crate::record::{Content, Record};
use crate::{Fault, StoreError};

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

    fn count_before(&self, index: u64) -> usize {
        self.slots.partition_point(|slot| slot.id.index < index)
    }
}

pub struct Journal {
    pub log: Log,
    pub index: Index,
    /// Raft reads an entry back to apply it, which need not touch the disk.
    pub in_flight: Option<Entry>,
    disk: Arc<dyn Disk>,
}

impl Journal {
    pub fn new(disk: Arc<dyn Disk>, log: Log, index: Index) -> Self {
        Self {
            log,
            index,
            in_flight: None,
            disk,
        }
    }

    /// Appends entries and syncs them.
    pub fn append(&mut self, entries: impl IntoIterator<Item = Entry>) -> Result<(), DiskError> {
        for entry in entries {
            self.write(&Record::Entry(entry.log_id, content_of(&entry)))?;
            self.in_flight = Some(entry);
        }
        self.log.sync()
    }

    /// Appends a record that is no entry, and syncs it.
    pub fn record(&mut self, record: &Record) -> Result<(), DiskError> {
        self.write(record)?;
        self.log.sync()
    }

    pub fn entry(&self, slot: Slot) -> Result<Entry, StoreError> {
        if let Some(entry) = self
            .in_flight
            .as_ref()
            .filter(|entry| entry.log_id == slot.id)
        {
            return Ok(entry.clone());
        }
        let mut windows = Windows::new(self.disk.clone());
        let payload = match read_entry(&mut windows, slot, |number| self.log.segment(number))? {
            Content::Blank => EntryPayload::Blank,
            Content::Commands(bytes) => EntryPayload::Normal(Commands(bytes.to_vec().into())),
            Content::Membership(members) => EntryPayload::Membership(members),
        };
        Ok(Entry {
            log_id: slot.id,
            payload,
        })
    }

    fn write(&mut self, record: &Record) -> Result<(), DiskError> {
        let (head, commands) = record.encode();
        let frame = self.log.append(&[&head, commands])?;
        self.index.note(record, frame, head.len() + commands.len());
        Ok(())
    }
}

pub fn content_of(entry: &Entry) -> Content<'_> {
    match &entry.payload {
        EntryPayload::Blank => Content::Blank,
        EntryPayload::Normal(commands) => Content::Commands(&commands.0),
        EntryPayload::Membership(members) => Content::Membership(members.clone()),
    }
}

/// Reads an entry that this process has written or verified.
pub fn read_entry(
    windows: &mut Windows,
    slot: Slot,
    find: impl Fn(u32) -> Option<Segment>,
) -> Result<Content<'_>, StoreError> {
    let disk = windows.disk.clone();
    match Record::decode(windows.read(slot.frame.plus(HEADER_BYTES), slot.length, &find)?) {
        Some(Record::Entry(id, content)) if id == slot.id => Ok(content),
        _ => {
            let segment = find(slot.frame.segment);
            let fault = Fault::in_segment(&*disk, segment, slot.frame, "an entry has changed");
            Err(StoreError::Damaged(fault))
        }
    }
}
