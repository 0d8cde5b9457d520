//! Spans for the messages of chosen topics.
//!
//! A message is sampled once, as it is routed, and gets a mark that no client sees. The mark is
//! stored with it, so its later spans join the same trace, even after a restart.

use std::io;
use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_lineage::{
    Collector, Exporter, Exporting, Operation, Recorder, Span, Unsettled, sample_of,
};
use topicmesh_message::{Message, Origin, Property, VpnId};
use topicmesh_spool::Outcome;
use topicmesh_topic::{Filter, Topic};

use crate::client::Client;
use crate::events::Subject;
use crate::node::Node;
use crate::settings::Settings;

/// Which messages have their spans exported, and where to.
#[derive(Clone, Debug)]
pub struct Tracing {
    /// Who takes them.
    pub collector: Collector,
    /// The chosen topics, in every VPN.
    pub topics: Vec<Filter<'static>>,
    /// The share that is sampled of the messages that bring no trace context.
    pub sample_ratio: f64,
}

pub struct Tracer {
    settings: Tracing,
    pub recorder: Recorder,
}

/// Starts sending spans, and has those that are lost reported.
pub fn export(exporter: Exporter, node: Arc<Node>) -> io::Result<Exporting> {
    exporter.start(move |count, why| {
        let detail = format_args!("{count} spans were not exported: {why}");
        node.report("SPANS_DROPPED", count, Subject::Node, &detail);
    })
}

impl Node {
    /// [`Tracer::receive`] for one message, if tracing is on.
    pub fn sample<'t>(&self, message: &mut Message<'t>, arena: &'t Bump) {
        if let Some(tracer) = &self.tracer {
            tracer.receive(self, std::slice::from_mut(message), arena);
        }
    }
}

impl Tracer {
    /// A tracer and its exporter, if tracing is on.
    pub fn new(node: &Settings) -> Option<(Self, Exporter)> {
        let settings = node.tracing.clone()?;
        let (exporter, recorder) = Exporter::new(settings.collector.clone(), &node.node_name);
        Some((Self { settings, recorder }, exporter))
    }

    /// Samples and marks messages that have just been admitted.
    #[inline(never)]
    pub fn receive<'t>(&self, node: &Node, messages: &mut [Message<'t>], arena: &'t Bump) {
        for message in messages {
            // A lost span raises an event, which must not make another span.
            if message.origin != Origin::Broker
                && let Some(template) = self.template(message.topic)
                && let Some((sample, span)) =
                    Span::receive(message, template, self.settings.sample_ratio)
            {
                let marked = message.properties.iter().copied();
                let marked = marked.chain([Property::Sampled(sample)]);
                message.properties = BumpVec::from_iter_in(marked, arena).into_bump_slice();
                let publisher = node.routes.read().publisher(message.origin).cloned();
                let span = publisher.as_ref().into_iter().fold(span, with_client);
                self.recorder.record(in_vpn(span, node, message.vpn));
            }
        }
    }

    /// Begins a span, if the message is sampled and its topic is still chosen.
    pub fn begin(&self, operation: Operation, node: &Node, message: &Message<'_>) -> Option<Span> {
        let (sample, template) = (sample_of(message)?, self.template(message.topic)?);
        let span = Span::new(operation, sample, message, template);
        Some(in_vpn(span, node, message.vpn))
    }

    /// Records that a message has been encoded for a client. If that `answers`, returns the span to
    /// keep until it does.
    pub fn deliver(
        &self,
        node: &Node,
        client: &Arc<Client>,
        message: &Message<'_>,
        answers: bool,
    ) -> Option<Unsettled> {
        let span = with_client(self.begin(Operation::Deliver, node, message)?, client);
        let settling = answers.then(|| self.recorder.keep_open(span.sibling(Operation::Settle)));
        self.recorder.record(span);
        settling?
    }

    /// Records that a message was not sent to a client. `cause` is named as in its `#LOG` event.
    pub fn miss(&self, node: &Node, client: &Arc<Client>, message: &Message<'_>, cause: &str) {
        if let Some(span) = self.begin(Operation::Deliver, node, message) {
            let span = with_client(span, client).failed(cause, "the message was not sent");
            self.recorder.record(span);
        }
    }

    /// Ends the span that [`deliver`](Self::deliver) left waiting.
    #[cold]
    pub fn settle(&self, settling: Unsettled, outcome: Outcome) {
        let span = settling.into_span();
        self.recorder.record(match outcome {
            Outcome::Accepted => span,
            Outcome::Failed | Outcome::Released => {
                span.failed("FAILED", "the client asked for it again")
            }
            Outcome::Rejected => span.failed("REJECTED", "the client rejected it"),
        });
    }

    fn template(&self, topic: Topic<'_>) -> Option<&str> {
        let chosen = self.settings.topics.iter().find(|it| it.matches(topic));
        chosen.map(Filter::as_str)
    }
}

fn with_client(span: Span, client: &Arc<Client>) -> Span {
    let span = span.with("messaging.client.id", &client.name);
    (client.user.iter()).fold(span, |span, user| span.with("user.name", user))
}

fn in_vpn(span: Span, node: &Node, VpnId(number): VpnId) -> Span {
    let directory = node.logins.directory();
    let name = directory.definitions().vpn_names().nth(number as usize);
    span.with("messaging.topicmesh.vpn", name.unwrap_or_default())
}
