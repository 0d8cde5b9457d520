//! A queue: sets of message numbers, with nothing on the heap for each message.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;
use topicmesh_message::{MAX_PRIORITY, VpnId};
use topicmesh_resource::{self as resource, QueueKind, Source};

use super::table::{PAGE, Table};
use crate::codec::{Reader, Result, Writer, undecodable};
use crate::{Entry, Floor, Header, Lane, MessageId, Millis};

/// One queue's settings and contents.
#[derive(Clone)]
pub struct Queue {
    /// The VPN that it is in.
    pub vpn: VpnId,
    /// Its name. That in `settings` may be another, since sessions share their settings.
    pub name: Arc<str>,
    /// What it exists for.
    pub kind: QueueKind,
    /// Who last defined it.
    pub source: Source,
    /// How it behaves.
    pub settings: Arc<resource::Queue>,
    /// Set for a replay log.
    pub floor: Option<Floor>,
    /// In a cluster, the last message of each lane that a consumer may have had.
    pub(crate) offered: BTreeMap<Lane, MessageId>,
    /// None is empty.
    lanes: BTreeMap<Lane, RoaringTreemap>,
    len: u64,
    bytes: u64,
    /// How often a message has failed, and when it may be tried again.
    failures: BTreeMap<MessageId, (u32, Millis)>,
    /// For each stretch, a time no later than the first expiry in it.
    alarms: BTreeMap<Stretch, Millis>,
    alarms_by_time: BTreeSet<(Millis, Stretch)>,
}

/// A page's worth of message numbers in one lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stretch {
    pub lane: Lane,
    page: u64,
}

impl Queue {
    pub(super) fn new(
        vpn: VpnId,
        name: Arc<str>,
        kind: QueueKind,
        source: Source,
        settings: Arc<resource::Queue>,
    ) -> Self {
        Self {
            vpn,
            name,
            kind,
            source,
            settings,
            floor: None,
            offered: BTreeMap::new(),
            lanes: BTreeMap::new(),
            len: 0,
            bytes: 0,
            failures: BTreeMap::new(),
            alarms: BTreeMap::new(),
            alarms_by_time: BTreeSet::new(),
        }
    }

    /// The client id, if it is a session's.
    pub fn client_id(&self) -> &str {
        self.name.split_once('/').map_or("", |(_, id)| id)
    }

    /// How many messages it holds, including those delivered and not yet settled.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it holds no messages.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The stored size of its messages.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// How many of its messages are set aside.
    pub fn set_aside_len(&self) -> u64 {
        self.lanes
            .iter()
            .filter(|(lane, _)| lane.is_aside())
            .map(|(_, ids)| ids.len())
            .sum()
    }

    /// The lanes that hold messages, in the order of their priority.
    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.lanes.keys().copied()
    }

    /// One lane's messages in order, from number `from` on.
    #[inline]
    pub fn entries(&self, lane: Lane, from: MessageId) -> impl Iterator<Item = Entry> {
        let mut ids = self.lanes.get(&lane).map(RoaringTreemap::iter);
        if let Some(ids) = &mut ids {
            ids.advance_to(from.0);
        }
        ids.into_iter().flatten().map(move |id| Entry {
            lane,
            id: MessageId(id),
        })
    }

    /// The oldest `limit` messages of all lanes, from number `from` on.
    pub fn oldest(&self, from: MessageId, limit: usize) -> Vec<Entry> {
        let mut entries: Vec<_> = self
            .lanes()
            .flat_map(|lane| self.entries(lane, from).take(limit))
            .collect();
        entries.sort_unstable_by_key(|entry| entry.id);
        entries.truncate(limit);
        entries
    }

    /// The messages of a cache or a replay log, which have one lane.
    pub(crate) fn ids(&self) -> Option<&RoaringTreemap> {
        self.lanes.get(&Lane(0))
    }

    /// Whether a message is at this place.
    #[inline]
    pub fn contains(&self, entry: Entry) -> bool {
        self.lanes
            .get(&entry.lane)
            .is_some_and(|ids| ids.contains(entry.id.0))
    }

    /// A message's place.
    pub fn find(&self, id: MessageId) -> Option<Entry> {
        self.lanes()
            .map(|lane| Entry { lane, id })
            .find(|&entry| self.contains(entry))
    }

    /// How many deliveries of a message have failed, and when it may be tried again.
    #[inline]
    pub fn failures(&self, id: MessageId) -> (u32, Millis) {
        self.failures.get(&id).copied().unwrap_or_default()
    }

    /// When a message expires on this queue.
    #[inline]
    pub fn expiry(&self, header: &Header<'_>) -> Option<Millis> {
        let by_queue = self
            .settings
            .max_ttl
            .map(|ttl| crate::leader::after(header.stored_at, ttl.0));
        header.expires_at.into_iter().chain(by_queue).min()
    }

    pub(crate) fn first_alarm(&self) -> Option<(Millis, Stretch)> {
        self.alarms_by_time.first().copied()
    }

    pub(crate) fn stretch(&self, stretch: Stretch) -> impl Iterator<Item = Entry> {
        let Range { start, end } = stretch.numbers();
        self.entries(stretch.lane, MessageId(start))
            .take_while(move |entry| entry.id.0 < end)
    }

    /// Moving an alarm needs no command: without it, the alarm only rings too early.
    pub(crate) fn set_alarm(&mut self, stretch: Stretch, time: Option<Millis>) {
        if let Some(old) = self.alarms.remove(&stretch) {
            self.alarms_by_time.remove(&(old, stretch));
        }
        if let Some(time) = time {
            self.alarms.insert(stretch, time);
            self.alarms_by_time.insert((time, stretch));
        }
    }

    pub(super) fn reconfigure(&mut self, source: Source, settings: Arc<resource::Queue>) {
        let old = mem::replace(&mut self.settings, settings);
        self.source = source;
        if self.settings.max_ttl.is_some()
            && self.settings.max_ttl != old.max_ttl
            && self.kind != QueueKind::Replay
        {
            self.lanes()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|lane| self.ring_all(lane));
        }
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        id: MessageId,
        length: u32,
        key: u32,
        header: &Header<'_>,
        table: &mut Table,
    ) {
        if self.settings.last_value {
            self.purge(table);
        }
        let lane = Lane(match (self.kind, self.settings.partitions) {
            // MQTT promises its subscribers the order of publication.
            (QueueKind::Session | QueueKind::Share | QueueKind::Cache | QueueKind::Replay, _) => 0,
            (_, 0) => MAX_PRIORITY.saturating_sub(header.priority).into(),
            (_, partitions) => (key % u32::from(partitions)) as u16,
        });
        self.lanes.entry(lane).or_default().insert(id.0);
        (self.len, self.bytes) = (self.len + 1, self.bytes + u64::from(length));
        // A replay log only ever loses its oldest, so that it has no holes.
        if let Some(expiry) = self
            .expiry(header)
            .filter(|_| self.kind != QueueKind::Replay)
        {
            let stretch = Stretch::of(Entry { lane, id });
            if self
                .alarms
                .get(&stretch)
                .is_none_or(|&alarm| expiry < alarm)
            {
                self.set_alarm(stretch, Some(expiry));
            }
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, entry: Entry, table: &mut Table) {
        if self.take(entry) {
            (self.len, self.bytes) = (
                self.len - 1,
                self.bytes - u64::from(table.release(entry.id)),
            );
        }
    }

    pub(super) fn purge(&mut self, table: &mut Table) {
        for id in mem::take(&mut self.lanes).into_values().flatten() {
            table.release(MessageId(id));
        }
        *self = Self::new(
            self.vpn,
            self.name.clone(),
            self.kind,
            self.source,
            self.settings.clone(),
        );
    }

    pub(super) fn trim(&mut self, floor: Floor, table: &mut Table) {
        let below = self
            .entries(Lane(0), MessageId(0))
            .take_while(|it| it.id < floor.id);
        for entry in below.collect::<Vec<_>>() {
            self.bytes -= u64::from(table.release(entry.id));
            self.len -= 1;
        }
        self.lanes
            .values_mut()
            .for_each(|ids| _ = ids.remove_range(..floor.id.0));
        self.lanes.retain(|_, ids| !ids.is_empty());
        self.floor = Some(floor);
    }

    pub(super) fn fail(&mut self, entry: Entry, failures: u32, retry_at: Millis) {
        if self.contains(entry) {
            self.failures.insert(entry.id, (failures, retry_at));
        }
    }

    pub(super) fn set_aside(&mut self, entry: Entry) {
        if self.take(entry) {
            self.lanes
                .entry(entry.lane.aside())
                .or_default()
                .insert(entry.id.0);
        }
    }

    pub(super) fn restore_aside(&mut self) {
        for (lane, ids) in self.lanes.split_off(&Lane(0).aside()) {
            *self.lanes.entry(lane.restored()).or_default() |= ids;
            self.ring_all(lane.restored());
        }
    }

    pub(super) fn encode_contents(&self, out: &mut Vec<u8>) {
        out.number(self.bytes);
        out.number(self.lanes.len() as u64);
        for (lane, ids) in &self.lanes {
            out.number(lane.0);
            ids.serialize_into(&mut *out)
                .expect("a Vec takes everything");
        }
        out.number(self.failures.len() as u64);
        for (id, &(failures, retry_at)) in &self.failures {
            [id.0, failures.into(), retry_at]
                .into_iter()
                .for_each(|number| out.number(number));
        }
        for (stretch, &time) in &self.alarms {
            [stretch.lane.0.into(), stretch.page, time]
                .into_iter()
                .for_each(|number| out.number(number));
        }
    }

    pub(super) fn decode_contents(&mut self, from: &mut Reader<'_>) -> Result<()> {
        self.bytes = from.number()?;
        for _ in 0..from.number::<u64>()? {
            let lane = Lane(from.number()?);
            let ids = RoaringTreemap::deserialize_from(&mut from.0).map_err(undecodable)?;
            self.len += ids.len();
            self.lanes.insert(lane, ids);
        }
        for _ in 0..from.number::<u64>()? {
            self.failures
                .insert(MessageId(from.number()?), (from.number()?, from.number()?));
        }
        while !from.0.is_empty() {
            let stretch = Stretch {
                lane: Lane(from.number()?),
                page: from.number()?,
            };
            self.set_alarm(stretch, Some(from.number()?));
        }
        Ok(())
    }

    /// Takes a message out of its lane, and says whether it was there.
    #[inline]
    fn take(&mut self, entry: Entry) -> bool {
        let Some(ids) = self.lanes.get_mut(&entry.lane) else {
            return false;
        };
        let (was_there, stretch) = (ids.remove(entry.id.0), Stretch::of(entry));
        let is_last = !self.alarms.is_empty() && ids.range_cardinality(stretch.numbers()) == 0;
        if ids.is_empty() {
            self.lanes.remove(&entry.lane);
        }
        if is_last {
            self.set_alarm(stretch, None);
        }
        self.failures.remove(&entry.id);
        was_there
    }

    /// Has every message of a lane checked for expiry as soon as possible.
    fn ring_all(&mut self, lane: Lane) {
        let mut from = MessageId(0);
        while let Some(stretch) = {
            self.entries(lane, from)
                .next()
                .filter(|_| !lane.is_aside())
                .map(Stretch::of)
        } {
            self.set_alarm(stretch, Some(0));
            from = MessageId(stretch.numbers().end);
        }
    }
}

impl Stretch {
    fn of(entry: Entry) -> Self {
        Self {
            lane: entry.lane,
            page: entry.id.0 / PAGE,
        }
    }

    fn numbers(self) -> Range<u64> {
        self.page * PAGE..(self.page + 1) * PAGE
    }
}
