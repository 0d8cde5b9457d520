//! One step of a message through the broker, in OpenTelemetry's messaging conventions.

use std::time::SystemTime;

use topicmesh_message::{Message, Property, Sample};

use crate::context::{TraceContext, trace_state};

/// Longer attributes are cut, so that a publisher cannot make spans large.
const MAX_TEXT_BYTES: usize = 1024;

/// What the broker did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It took the message from a publisher.
    Receive,
    /// It stored the message for a queue.
    Enqueue,
    /// It sent the message to a client.
    Deliver,
    /// It had that client's acknowledgement.
    Settle,
}

/// A span that has begun. It ends when it is [recorded](crate::Recorder::record).
#[derive(Clone, Debug)]
pub struct Span {
    pub(crate) operation: Operation,
    pub(crate) trace: [u8; 16],
    pub(crate) id: [u8; 8],
    pub(crate) parent: Option<[u8; 8]>,
    pub(crate) state: String,
    /// The filter that chose the topic. Topics themselves are too many to name spans by.
    pub(crate) template: String,
    pub(crate) start: SystemTime,
    pub(crate) end: SystemTime,
    pub(crate) body_size: usize,
    pub(crate) attributes: Vec<(&'static str, Box<str>)>,
    pub(crate) failure: Option<Box<str>>,
}

impl Span {
    /// Decides whether an arriving message is traced: as its context says, or else by chance.
    /// Returns its mark, and its `receive` span, which is the root if it came with no context.
    pub fn receive(message: &Message<'_>, template: &str, ratio: f64) -> Option<(Sample, Self)> {
        let context = TraceContext::of(message);
        let sample = match context {
            Some(context) => context.is_sampled.then_some(Sample {
                trace: context.trace,
                parent: context.span,
            }),
            None => (fastrand::f64() < ratio).then(|| Sample {
                trace: u128::from_be_bytes(random()).max(1).to_be_bytes(),
                parent: new_id(),
            }),
        }?;
        let mut span = Self::new(Operation::Receive, sample, message, template);
        if context.is_none() {
            (span.id, span.parent) = (sample.parent, None);
        }
        Some((sample, span))
    }

    /// Begins a span for a message that has the mark `sample`.
    pub fn new(
        operation: Operation,
        sample: Sample,
        message: &Message<'_>,
        template: &str,
    ) -> Self {
        let now = SystemTime::now();
        // Without a valid parent, the state belongs to some other trace.
        let state = TraceContext::of(message).map(|_| trace_state(message));
        let span = Self {
            operation,
            trace: sample.trace,
            id: new_id(),
            parent: Some(sample.parent),
            state: state.unwrap_or_default(),
            template: template.into(),
            start: now,
            end: now,
            body_size: message.payload.len(),
            attributes: Vec::new(),
            failure: None,
        };
        let span = span.with("messaging.destination.name", message.topic.as_str());
        let describe = |span: Self, property: &Property<'_>| match *property {
            Property::MessageId(id) => span.with("messaging.message.id", id),
            Property::CorrelationId(id) if let Ok(id) = str::from_utf8(id) => {
                span.with("messaging.message.conversation_id", id)
            }
            _ => span,
        };
        message.properties.iter().fold(span, describe)
    }

    /// Another span of the same message, with the same parent, start and attributes.
    pub fn sibling(&self, operation: Operation) -> Self {
        Self {
            operation,
            id: new_id(),
            ..self.clone()
        }
    }

    /// Sets an attribute.
    pub fn with(mut self, key: &'static str, value: &str) -> Self {
        self.attributes.retain(|it| it.0 != key);
        self.attributes.push((key, clip(value)));
        self
    }

    /// Marks it as failed. `kind` is one of a few words, and `detail` is for a person.
    pub fn failed(mut self, kind: &str, detail: &str) -> Self {
        self.failure = Some(clip(detail));
        self.with("error.type", kind)
    }

    /// Roughly the memory in use.
    pub(crate) fn size(&self) -> usize {
        let texts = self.attributes.iter().map(|it| &it.1).chain(&self.failure);
        size_of::<Self>()
            + size_of_val(&self.attributes[..])
            + self.state.len()
            + self.template.len()
            + texts.map(|text| text.len()).sum::<usize>()
    }
}

fn new_id() -> [u8; 8] {
    u64::from_be_bytes(random()).max(1).to_be_bytes()
}

fn clip(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into()
}

/// Ids must not repeat among brokers, which a generator seeded from the clock cannot promise.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}
