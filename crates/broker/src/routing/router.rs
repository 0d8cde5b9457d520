//! From a batch of messages to a parcel for each subscriber, or to the spool.

use std::iter;
use std::num::NonZeroU16;
use std::sync::Arc;

use arrayvec::ArrayVec;
use topicmesh_message::{Message, Mode, Retention};
use topicmesh_spool::QueueId;
use topicmesh_topic::Walk;

use super::audience::Audience;
use super::parcels::{Item, Parcels, Run};
use super::routes::{Destination, Grant, Routes};
use super::subscriptions::Naming;
use crate::client::Client;
use crate::guaranteed::Submission;
use crate::mqtt::acknowledge;

/// One thread's working space for routing.
#[derive(Default)]
pub struct Router {
    walk: Walk,
    naming: Naming<Destination>,
    audience: Audience,
    /// The audience's queues before any share is dealt.
    undealt: Vec<QueueId>,
}

/// Messages to route, and where they go.
pub struct Batch<'a> {
    pub routes: &'a Routes,
    pub messages: &'a [Message<'a>],
    pub receipts: &'a [Option<NonZeroU16>],
    pub parcels: &'a mut Parcels,
    pub submission: &'a mut Submission,
}

impl Router {
    /// Routes from position `next` until the messages end or the batch has no more room for
    /// their copies, and returns the position reached.
    pub fn route(&mut self, batch: &mut Batch<'_>, mut next: usize) -> usize {
        loop {
            next = self.route_some(batch, next);
            if next == batch.messages.len() || batch.parcels.is_full() || batch.submission.is_full()
            {
                return next;
            }
        }
    }

    /// The queues and the direct subscribers of one message.
    pub fn audience_of<'a>(
        &'a mut self,
        routes: &'a Routes,
        message: &Message<'_>,
    ) -> (
        &'a [QueueId],
        impl Iterator<Item = (&'a Arc<Client>, Grant, bool)> + use<'a>,
    ) {
        self.gather(routes, message);
        self.audience.deal(routes, message.topic);
        (&self.audience.queues, self.audience.clients(routes))
    }

    /// The subscribers of a message that no queue can attract.
    pub fn direct_audience_of<'a>(
        &'a mut self,
        routes: &'a Routes,
        message: &Message<'_>,
    ) -> Option<impl Iterator<Item = (&'a Arc<Client>, Grant, bool)> + use<'a>> {
        self.gather(routes, message);
        let Audience { queues, shares, .. } = &self.audience;
        if !queues.is_empty()
            || shares
                .iter()
                .any(|&it| routes.shares.group(it).queue.is_some())
        {
            return None;
        }
        self.audience.deal(routes, message.topic);
        Some(self.audience.clients(routes))
    }

    fn gather(&mut self, routes: &Routes, message: &Message<'_>) {
        let hits = routes
            .index(message.vpn)
            .topics
            .matches(&[message.topic], &mut self.walk);
        let lasting = hits
            .flat_map(|hit| hit.1)
            .chain(routes.naming(message, &mut self.naming))
            .filter(|it| !matches!(it.0, Destination::Interim(_)));
        self.audience.gather(routes, lasting, message.origin);
    }

    /// Whether the last audience had a cache or a replay log.
    pub fn has_store(&self) -> bool {
        self.audience.has_store
    }

    /// Whether the last audience had a member of a share, as the next may not.
    pub fn has_dealt(&self) -> bool {
        !self.audience.shares.is_empty()
    }

    /// A publisher's consecutive messages on one topic form a run, which is matched once.
    fn route_some(&mut self, batch: &mut Batch<'_>, mut next: usize) -> usize {
        let (routes, vpn) = (batch.routes, batch.messages[next].vpn);
        let mut topics = ArrayVec::<_, { Walk::BATCH }>::new();
        let mut runs = ArrayVec::<_, { Walk::BATCH }>::new();
        let chunks = batch.messages[next..].chunk_by(|a, b| {
            (a.origin, a.mode, a.retention, a.vpn, a.topic)
                == (b.origin, b.mode, b.retention, b.vpn, b.topic)
        });
        for chunk in chunks
            .take(Walk::BATCH)
            .take_while(|chunk| chunk[0].vpn == vpn)
        {
            topics.push(chunk[0].topic);
            runs.push(Run::new(next..next + chunk.len()));
            next += chunk.len();
        }

        let (mut hits, audience) = (
            routes
                .index(vpn)
                .topics
                .matches(&topics, &mut self.walk)
                .peekable(),
            &mut self.audience,
        );
        for (position, run) in runs.into_iter().enumerate() {
            let subscriptions = iter::from_fn(|| Some(hits.next_if(|hit| hit.0 == position)?.1));
            let first = &batch.messages[run.range().start];
            let by_name = routes.naming(first, &mut self.naming);
            audience.gather(routes, subscriptions.flatten().chain(by_name), first.origin);
            if audience.has_store || first.retention != Retention::None {
                batch.defer(run);
                continue;
            }
            if audience.shares.is_empty() {
                batch.send(run, audience);
                continue;
            }
            let recipients = audience.recipients.len();
            self.undealt.clone_from(&audience.queues);
            for message in run.range() {
                audience.deal(routes, batch.messages[message].topic);
                batch.send(Run::single(message), audience);
                audience.recipients.truncate(recipients);
                audience.queues.clone_from(&self.undealt);
            }
        }
        next
    }
}

impl Batch<'_> {
    /// Leaves it to the spool to find the subscribers of messages that are kept for later ones. A
    /// subscription then begins at one point in the order in which they are stored.
    fn defer(&mut self, run: Run) {
        let (messages, receipts) = (&self.messages[run.range()], &self.receipts[run.range()]);
        let publisher = self.routes.publisher(messages[0].origin);
        self.submission
            .publish_unrouted(publisher, messages, receipts);
    }

    /// Nobody may see a message that is bound for a queue before it is committed, so then the
    /// spool delivers the direct copies too.
    #[inline]
    fn send(&mut self, run: Run, audience: &Audience) {
        let (routes, messages, receipts) = (
            self.routes,
            &self.messages[run.range()],
            &self.receipts[run.range()],
        );
        let (first, publisher) = (&messages[0], routes.publisher(messages[0].origin));
        let recipients = audience.clients(routes);
        if !audience.queues.is_empty()
            || first.mode == Mode::ExactlyOnce
            || first.topic.queue_name().is_some()
            || publisher.is_some_and(|publisher| publisher.spool.is_waiting())
        {
            return self.submission.publish(
                publisher,
                messages,
                receipts,
                &audience.queues,
                recipients,
            );
        }
        for (client, grant, shared) in recipients {
            self.parcels
                .add(client, Item::Messages { run, grant, shared });
        }
        if let Some(publisher) = publisher.filter(|_| first.mode == Mode::Persistent) {
            let is_heard = !audience.recipients.is_empty();
            self.parcels.add_answer(publisher, |out| {
                receipts
                    .iter()
                    .flatten()
                    .for_each(|&id| acknowledge(publisher, first.mode, id, is_heard, out));
            });
        }
    }
}
