//! One thread's event loop over the connections that it owns.

use std::cell::OnceCell;
use std::collections::{BTreeSet, VecDeque};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bumpalo::Bump;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use slab::Slab;

use crate::broker::Transport;
use crate::connection::{Connection, Next};
use crate::ending::Ending;
use crate::events::Subject;
use crate::inlet::{BUFFER_BYTES, Space};
use crate::mailbox::{Address, Command, MAIL};
use crate::node::Node;
use crate::outlet::{Outlet, Wire};
use crate::turn::{self, Tools, Turn};

const EVENTS_AT_ONCE: usize = 1024;
/// How long a stopping shard lets clients read what they are still owed.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// In a cluster, where nobody is served until this leader has gone.
const HAND_OVER_GRACE: Duration = Duration::from_millis(200);

pub struct Shard {
    number: usize,
    poll: Poll,
    mail: Receiver<Command>,
    connections: Slab<Entry>,
    /// Connections that may have bytes to read, each at most once.
    ready: VecDeque<usize>,
    /// At or before each connection's deadline, so that traffic never has to touch this set.
    alarms: BTreeSet<(Instant, usize)>,
    stop_by: Option<Instant>,
}

struct Entry {
    connection: Connection,
    is_ready: bool,
    alarm: Option<Instant>,
}

impl Shard {
    pub fn new(number: usize, poll: Poll, mail: Receiver<Command>) -> Self {
        Self {
            number,
            poll,
            mail,
            connections: Slab::new(),
            ready: VecDeque::new(),
            alarms: BTreeSet::new(),
            stop_by: None,
        }
    }

    pub fn run(mut self, node: &Arc<Node>) {
        let mut events = Events::with_capacity(EVENTS_AT_ONCE);
        let (mut buffer, mut spares) = (vec![0; BUFFER_BYTES], Vec::new());
        let (mut arena, mut tools) = (Bump::new(), Tools::default());
        let mut now = Instant::now();
        while !self
            .stop_by
            .is_some_and(|stop_by| self.connections.is_empty() || now >= stop_by)
        {
            self.wait(&mut events, self.timeout(now));
            let oversize = OnceCell::new();
            let mut space = Space::new(&mut buffer, &oversize, &mut spares);
            let mut turn = Turn::new(node, &arena, &mut tools);
            now = turn.now;
            self.take_events(&events, &mut turn);
            self.read_ready(&mut turn, &mut space);
            self.ring_alarms(&mut turn);
            turn.flush();
            drop(turn);
            turn::recycle(&mut arena);
        }
        for entry in self.connections.drain() {
            entry.connection.outlet.abandon(node);
        }
    }

    fn timeout(&self, now: Instant) -> Option<Duration> {
        if !self.ready.is_empty() {
            return Some(Duration::ZERO);
        }
        let alarm = self.alarms.first().map(|&(alarm, _)| alarm);
        let soonest = alarm.into_iter().chain(self.stop_by).min()?;
        Some(soonest.saturating_duration_since(now))
    }

    fn wait(&mut self, events: &mut Events, timeout: Option<Duration>) {
        if let Err(error) = self.poll.poll(events, timeout) {
            assert_eq!(error.kind(), ErrorKind::Interrupted, "cannot poll: {error}");
        }
    }

    fn take_events(&mut self, events: &Events, turn: &mut Turn<'_>) {
        for event in events {
            let Token(slot) = event.token();
            if event.token() == MAIL {
                self.read_mail(turn);
            } else if let Some(Entry { connection, .. }) = self.connections.get_mut(slot) {
                if event.is_writable() {
                    connection.write(turn);
                }
                connection.peer_closed |= event.is_read_closed() || event.is_error();
                if event.is_readable() || connection.peer_closed {
                    self.follow(slot, Next::ReadAgain, turn.node);
                }
            }
        }
    }

    fn read_mail(&mut self, turn: &mut Turn<'_>) {
        while let Ok(command) = self.mail.try_recv() {
            match command {
                Command::Attach(wire, peer, transport) => self.attach(wire, peer, transport, turn),
                Command::Publish(event) => turn.publish_event(&event),
                Command::Nudge(slot) => {
                    if let Some(entry) = self.connections.get_mut(slot) {
                        entry.connection.nudge(turn.now);
                        self.follow(slot, Next::ReadAgain, turn.node);
                    }
                }
                Command::Sever(member) => {
                    let outlets = self.connections.iter().map(|(_, it)| &it.connection.outlet);
                    for outlet in outlets.filter(|it| it.socket().wire.relay() == Some(&member)) {
                        outlet.request_end(turn.node, Ending::Lost);
                    }
                }
                Command::Stop => {
                    let is_member = turn.node.office.is_some();
                    self.stop_by = Some(
                        turn.now
                            + if is_member {
                                HAND_OVER_GRACE
                            } else {
                                STOP_GRACE
                            },
                    );
                    for (_, entry) in &self.connections {
                        entry
                            .connection
                            .outlet
                            .request_end(turn.node, Ending::Stopping);
                    }
                }
            }
        }
    }

    fn attach(&mut self, wire: Wire, peer: SocketAddr, transport: Transport, turn: &Turn<'_>) {
        if self.stop_by.is_some() {
            return;
        }
        let (slot, descriptor) = (self.connections.vacant_key(), wire.as_raw_fd());
        if let Err(error) = self.poll.registry().register(
            &mut SourceFd(&descriptor),
            Token(slot),
            Interest::READABLE,
        ) {
            return turn
                .node
                .report("ACCEPT_FAILED", 1, Subject::Stranger(peer), &error);
        }
        let home = Address {
            shard: self.number,
            slot,
        };
        let outlet = Outlet::new(
            wire,
            peer,
            home,
            matches!(transport, Transport::WebSocket { .. }),
        );
        let connection = Connection::new(outlet, transport, turn);
        self.connections.insert(Entry {
            connection,
            is_ready: false,
            alarm: None,
        });
        self.follow(slot, Next::ReadAgain, turn.node);
    }

    /// Gives each ready connection one read, until the turn's buffer is full.
    fn read_ready<'t>(&mut self, turn: &mut Turn<'t>, space: &mut Space<'t>) {
        for _ in 0..self.ready.len() {
            let slot = self.ready[0];
            let entry = self
                .connections
                .get_mut(slot)
                .filter(|entry| entry.is_ready);
            if entry
                .as_ref()
                .is_some_and(|entry| !entry.connection.fits(space) || turn.is_spent())
            {
                return;
            }
            self.ready.pop_front();
            if let Some(entry) = entry {
                entry.is_ready = false;
                let next = entry.connection.read(turn, space);
                self.follow(slot, next, turn.node);
            }
        }
    }

    fn ring_alarms(&mut self, turn: &mut Turn<'_>) {
        while let Some(&(alarm, slot)) = self.alarms.first()
            && alarm <= turn.now
        {
            self.alarms.pop_first();
            let entry = &mut self.connections[slot];
            entry.alarm = None;
            let next = entry.connection.ring(turn);
            self.follow(slot, next, turn.node);
        }
    }

    /// Schedules or closes a connection, and makes sure that an alarm precedes its deadline.
    #[inline]
    fn follow(&mut self, slot: usize, next: Next, node: &Node) {
        let entry = &mut self.connections[slot];
        if next == Next::ReadAgain && !entry.is_ready {
            entry.is_ready = true;
            self.ready.push_back(slot);
        }
        if next == Next::Close {
            return self.close(slot, node);
        }
        if let Some(deadline) = entry.connection.alarm()
            && entry.alarm.is_none_or(|alarm| deadline < alarm)
        {
            if let Some(late) = entry.alarm.replace(deadline) {
                self.alarms.remove(&(late, slot));
            }
            self.alarms.insert((deadline, slot));
        }
    }

    fn close(&mut self, slot: usize, node: &Node) {
        let Entry {
            connection, alarm, ..
        } = self.connections.remove(slot);
        if let Some(alarm) = alarm {
            self.alarms.remove(&(alarm, slot));
        }
        connection.outlet.abandon(node);
        // Another shard may hold the socket open a moment longer, after the slot has a new owner.
        let descriptor = connection.outlet.socket().wire.as_raw_fd();
        let _ = self.poll.registry().deregister(&mut SourceFd(&descriptor));
    }
}
