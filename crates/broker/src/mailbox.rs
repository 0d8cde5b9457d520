//! How other threads reach a shard. No client message travels this way.

use std::io;
use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver, Sender};

use mio::{Poll, Registry, Token, Waker};

use crate::broker::Transport;
use crate::events::Event;
use crate::outlet::Wire;

/// The token that says a shard has mail. Every other token is a connection's slot.
pub const MAIL: Token = Token(usize::MAX);

pub enum Command {
    /// Serve this new connection.
    Attach(Wire, SocketAddr, Transport),
    /// Something changed for the connection in this slot. Harmless if another has taken the slot.
    Nudge(usize),
    /// End the connections that this member relays.
    Sever(String),
    Publish(Event),
    Stop,
}

/// Where a connection lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub shard: usize,
    pub slot: usize,
}

pub struct Mailbox {
    sender: Sender<Command>,
    waker: Waker,
    /// Lets any thread change which events the shard awaits from a socket.
    pub registry: Registry,
}

impl Mailbox {
    pub fn new(poll: &Poll) -> io::Result<(Self, Receiver<Command>)> {
        let (sender, receiver) = mpsc::channel();
        let waker = Waker::new(poll.registry(), MAIL)?;
        let registry = poll.registry().try_clone()?;
        Ok((
            Self {
                sender,
                waker,
                registry,
            },
            receiver,
        ))
    }

    /// Mail for a shard that has stopped is discarded.
    pub fn post(&self, command: Command) {
        if self.sender.send(command).is_ok() {
            self.waker.wake().expect("an open waker can be written");
        }
    }
}
