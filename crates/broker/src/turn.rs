//! One pass of a shard: admit a batch of messages, route them together, then write to each
//! subscriber once.

use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{Message, Origin, Property, VpnId};
use topicmesh_topic::Topic;

use crate::admission::{Refusal, admit};
use crate::client::Client;
use crate::delivery::Courier;
use crate::events::Event;
use crate::node::Node;
use crate::routing::{Grant, Item, Parcels, Router, Run};

/// The most messages that wait for one flush.
const BATCH: usize = 16_384;

pub struct Turn<'t> {
    pub node: &'t Node,
    /// Holds whatever must last until the turn ends and is not in the read buffer.
    pub arena: &'t Bump,
    pub now: Instant,
    messages: BumpVec<'t, Message<'t>>,
    /// How many of `messages` are in parcels already.
    routed: usize,
    tools: &'t mut Tools,
}

/// Working space that outlives a turn, so that turns do not allocate.
#[derive(Default)]
pub struct Tools {
    router: Router,
    parcels: Parcels,
    courier: Courier,
}

impl<'t> Turn<'t> {
    pub fn new(node: &'t Node, arena: &'t Bump, tools: &'t mut Tools) -> Self {
        let messages = BumpVec::with_capacity_in(BATCH, arena);
        Self {
            node,
            arena,
            now: Instant::now(),
            messages,
            routed: 0,
            tools,
        }
    }

    /// Admits a message, to be delivered by the next flush.
    #[inline]
    pub fn publish(&mut self, message: Message<'t>) -> Result<(), Refusal> {
        admit(&message, &self.node.settings)?;
        self.make_room();
        self.messages.push(message);
        Ok(())
    }

    pub fn publish_event(&mut self, event: &Event) {
        let json = &[Property::ContentType("application/json")];
        let message = self.broker_message(&event.topic, &event.payload, json);
        self.publish(message)
            .expect("the broker admits its own events");
    }

    /// Sends one client a message from the broker, whatever others subscribe to.
    pub fn tell(&mut self, client: &Arc<Client>, grant: Grant, topic: &str, payload: &[u8]) {
        self.make_room();
        self.route();
        let run = Run::single(self.messages.len());
        self.messages.push(self.broker_message(topic, payload, &[]));
        self.routed += 1;
        self.tools.parcels.add(
            client,
            Item::Messages {
                run,
                grant,
                shared: true,
            },
        );
    }

    /// Sends a client the bytes that `write` appends, after all that was published before.
    pub fn answer(&mut self, client: &Arc<Client>, write: impl FnOnce(&mut Vec<u8>)) {
        self.route();
        self.tools.parcels.add_answer(client, write);
        self.deliver_if_full();
    }

    /// Matches what has been published against the subscriptions as they stand. Call it before
    /// changing them, so that a change does not reach back to earlier messages.
    pub fn route(&mut self) {
        while self.routed < self.messages.len() {
            let Tools {
                router, parcels, ..
            } = &mut *self.tools;
            self.routed = router.route(
                &self.node.routes.read(),
                &self.messages,
                self.routed,
                parcels,
            );
            self.deliver_if_full();
        }
    }

    /// Delivers everything that is waiting.
    pub fn flush(&mut self) {
        self.route();
        self.deliver();
        self.messages.clear();
        self.routed = 0;
    }

    #[inline]
    fn make_room(&mut self) {
        if self.messages.len() == BATCH {
            self.flush();
        }
    }

    fn deliver_if_full(&mut self) {
        if self.tools.parcels.is_full() {
            self.deliver();
        }
    }

    fn deliver(&mut self) {
        let Tools {
            parcels, courier, ..
        } = &mut *self.tools;
        courier.deliver(self.node, parcels, &self.messages);
        parcels.clear();
    }

    fn broker_message(
        &self,
        topic: &str,
        payload: &[u8],
        properties: &'t [Property<'t>],
    ) -> Message<'t> {
        Message {
            topic: Topic::new(self.arena.alloc_str(topic)).expect("the broker's topics are valid"),
            payload: self.arena.alloc_slice_copy(payload),
            properties,
            mode: topicmesh_message::Mode::Direct,
            vpn: VpnId::DEFAULT,
            origin: Origin::Broker,
        }
    }
}
