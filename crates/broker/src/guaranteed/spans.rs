//! The `enqueue` spans of a sampled message.

use topicmesh_lineage::{Operation, Span};
use topicmesh_message::Message;
use topicmesh_spool::{Enqueued, MessageId};

use super::engine::{Engine, Round};
use crate::refusal::Refusal;

/// A span that began before a message was offered to its queues.
pub(super) struct Enqueuing {
    span: Span,
    /// The number that the message gets, if it is stored.
    id: MessageId,
}

impl Engine {
    #[inline]
    pub(super) fn begin_enqueuing(&self, message: &Message<'_>) -> Option<Box<Enqueuing>> {
        let tracer = self.node.tracer.as_ref()?;
        Some(Box::new(Enqueuing {
            span: tracer.begin(Operation::Enqueue, &self.node, message)?,
            id: self.leader.state.next_message_id(),
        }))
    }

    /// Records a span for each queue that took the message, once that is on disk.
    #[cold]
    pub(super) fn end_enqueuing(
        &self,
        Enqueuing { span, id }: Enqueuing,
        outcome: &Result<Enqueued, Refusal>,
        round: &mut Round<'_>,
    ) {
        let state = &self.leader.state;
        if let Err(refusal) = outcome {
            self.record([span.failed(refusal.cause(), &refusal.to_string())]);
        } else if state.next_message_id() > id {
            let queues = self.leader.last_targets().iter();
            let spans = queues.filter_map(|&id| state.queue(id)).map(|queue| {
                let span = span.sibling(Operation::Enqueue);
                span.with("messaging.destination.subscription.name", &queue.name)
            });
            let spans: Vec<_> = spans.collect();
            round.on_commit(move |engine| engine.record(spans));
        }
    }

    fn record(&self, spans: impl IntoIterator<Item = Span>) {
        if let Some(tracer) = &self.node.tracer {
            (spans.into_iter()).for_each(|span| tracer.recorder.record(span));
        }
    }
}
