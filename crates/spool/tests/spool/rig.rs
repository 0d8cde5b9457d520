//! A leader over a log in memory.

use std::collections::{HashMap, VecDeque};
use std::io;

use bumpalo::Bump;
use serde_json::Value;
use topicmesh_message::{Message, Mode, Origin, Property, Retention, VpnId};
use topicmesh_resource::{QueueKind, QueueStatus, Redriven, Source};
use topicmesh_selector::Selector;
use topicmesh_spool::{
    Bodies, Consumers, Delivery, Enqueued, FlowId, Leader, Location, MessageId, Millis, Outcome,
    Position, Publication, QueueId, Refused, SessionLimits, State, Storage, Stored, decode_content,
    encode_content,
};
use topicmesh_topic::Topic;

/// How much one round reads for each of its purposes.
pub const BUDGET: usize = 64 << 10;
const START: Millis = 1_000_000;
const LIMITS: SessionLimits = SessionLimits {
    max_size: 1 << 30,
    reject_when_full: false,
};

pub struct Rig {
    pub leader: Leader,
    pub log: Log,
    pub takers: Takers,
}

/// Each entry is a segment of its own.
#[derive(Default)]
pub struct Log {
    pub entries: Vec<Vec<u8>>,
    pub reads: usize,
    pub is_full: bool,
}

#[derive(Default)]
pub struct Takers {
    /// The next answers to whether a flow has credit. When they run out, every flow has.
    pub credit: VecDeque<bool>,
    delivered: HashMap<FlowId, Vec<Taken>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taken {
    pub flow: FlowId,
    pub id: MessageId,
    pub text: String,
    pub failures: u32,
}

pub fn texts(taken: &[Taken]) -> Vec<&str> {
    taken.iter().map(|taken| taken.text.as_str()).collect()
}

/// A plain message, for a test to vary.
pub fn message<'a>(topic: &'a str, text: &'a str) -> Message<'a> {
    Message {
        topic: Topic::new(topic).unwrap(),
        payload: text.as_bytes(),
        properties: &[],
        mode: Mode::Persistent,
        retention: Retention::None,
        vpn: VpnId::DEFAULT,
        origin: Origin::Broker,
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::recovered(&[], START)
    }

    /// What a broker would start with at `now`, if only these entries had reached its disk.
    pub fn recovered(entries: &[Vec<u8>], now: Millis) -> Self {
        let (mut state, mut log) = (State::default(), Log::default());
        for entry in entries {
            state.replay(entry).unwrap();
            state.place(log.append(entry.clone()));
        }
        Self {
            leader: Leader::new(state, LIMITS, now),
            log,
            takers: Takers::default(),
        }
    }

    pub fn restarted(mut self) -> Self {
        self.commit();
        Self::recovered(&self.log.entries, self.leader.now)
    }

    /// Starts again from a checkpoint, with the log only for bodies.
    pub fn checkpointed(mut self) -> Self {
        let state = State::from_snapshot(&self.checkpoint()).unwrap();
        Self {
            leader: Leader::new(state, LIMITS, self.leader.now),
            ..self
        }
    }

    pub fn checkpoint(&mut self) -> Vec<u8> {
        self.commit();
        let mut bytes = Vec::new();
        self.leader.state.snapshot().write(&mut bytes).unwrap();
        bytes
    }

    /// Creates or changes a queue, from its settings as the API takes them.
    pub fn queue(&mut self, settings: Value) -> QueueId {
        let settings = serde_json::from_value(settings).unwrap();
        (self.leader).put_queue(
            VpnId::DEFAULT,
            QueueKind::Administered,
            Source::Api,
            settings,
        )
    }

    pub fn status(&self, queue: QueueId) -> QueueStatus {
        self.leader.status(queue).unwrap()
    }

    /// Stores a message in the pending entry.
    #[track_caller]
    pub fn send(&mut self, queue: QueueId, text: &str, properties: &[Property<'_>]) {
        self.enqueue(
            &Message {
                properties,
                ..message("t", text)
            },
            &[queue],
        )
        .unwrap();
    }

    pub fn enqueue(
        &mut self,
        message: &Message<'_>,
        targets: &[QueueId],
    ) -> Result<Enqueued, Refused> {
        let mut content = Vec::new();
        encode_content(message, &mut content);
        let publication = Publication {
            message,
            content: &content,
            targets,
        };
        self.leader.enqueue(publication, &mut self.log)
    }

    pub fn bind(&mut self, queue: QueueId) -> FlowId {
        self.leader.bind(queue, None)
    }

    pub fn select(&mut self, queue: QueueId, selector: &str) -> FlowId {
        (self.leader).bind(queue, Some(Selector::parse(selector).unwrap()))
    }

    pub fn unbind(&mut self, flow: FlowId) {
        self.leader.unbind(flow, &mut self.log).unwrap();
    }

    /// What has been delivered on a flow since the last call, once all that is due is done.
    pub fn take(&mut self, flow: FlowId) -> Vec<Taken> {
        self.run();
        self.takers.delivered.remove(&flow).unwrap_or_default()
    }

    #[track_caller]
    pub fn take_one(&mut self, flow: FlowId) -> Taken {
        let [taken] = self.take(flow).try_into().unwrap();
        taken
    }

    pub fn settle(&mut self, taken: &Taken, outcome: Outcome) {
        (self
            .leader
            .settle(taken.flow, taken.id, outcome, &mut self.log))
        .unwrap();
    }

    pub fn redrive(&mut self, queue: QueueId) -> Redriven {
        let mut range = MessageId(0)..self.leader.state.next_message_id();
        let mut tally = Redriven::default();
        while !range.is_empty() {
            (self
                .leader
                .redrive(queue, &mut range, &mut tally, &mut self.log, BUDGET))
            .unwrap();
            self.commit();
        }
        tally
    }

    pub fn advance(&mut self, millis: Millis) {
        self.run();
        self.leader.now += millis;
        self.run();
    }

    /// Goes through rounds for as long as the leader asks for one.
    pub fn run(&mut self) {
        self.commit();
        while self.leader.has_offers() || self.is_due() {
            self.round();
        }
    }

    pub fn round(&mut self) {
        self.leader.ring(&mut self.log, BUDGET).unwrap();
        (self.leader.offer(&mut self.takers, &mut self.log, BUDGET)).unwrap();
        self.commit();
    }

    pub fn commit(&mut self) {
        if !self.leader.state.pending().is_empty() {
            let entry = self.leader.state.take_pending();
            self.leader.state.place(self.log.append(entry));
        }
    }

    fn is_due(&self) -> bool {
        (self.leader.next_timer()).is_some_and(|time| time <= self.leader.now)
    }
}

impl Log {
    fn append(&mut self, entry: Vec<u8>) -> Position {
        self.entries.push(entry);
        Position {
            segment: self.entries.len() as u32,
            offset: 0,
        }
    }
}

impl Bodies for Log {
    fn read(&mut self, Location { position, length }: Location) -> io::Result<&[u8]> {
        self.reads += 1;
        let entry = &self.entries[position.segment as usize - 1];
        Ok(&entry[position.offset as usize..][..length as usize])
    }
}

impl Storage for Log {
    fn has_room(&mut self, _: usize) -> bool {
        !self.is_full
    }
}

impl Consumers for Takers {
    fn has_credit(&mut self, _: FlowId, _: u32) -> bool {
        self.credit.pop_front().unwrap_or(true)
    }

    fn may_have(&mut self, _: FlowId, _: Topic<'_>) -> bool {
        true
    }

    fn deliver(&mut self, flow: FlowId, delivery: Delivery<'_>) -> io::Result<()> {
        let arena = Bump::new();
        let message = decode_content(Stored::decode(delivery.body)?.content, &arena)?;
        self.delivered.entry(flow).or_default().push(Taken {
            flow,
            id: delivery.id,
            text: str::from_utf8(message.payload).unwrap().into(),
            failures: delivery.failures,
        });
        Ok(())
    }
}
