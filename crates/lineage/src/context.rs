//! W3C Trace Context, as the user properties `traceparent` and `tracestate`.

use data_encoding::HEXLOWER;
use topicmesh_message::{Message, Property, Sample};

/// A `tracestate` may be cut beyond this length (section 3.3.1.5).
const MAX_STATE_BYTES: usize = 512;

/// What a valid `traceparent` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceContext {
    /// The trace's id.
    pub trace: [u8; 16],
    /// The id of the span that made the message.
    pub span: [u8; 8],
    /// Whether the publisher may have recorded that span.
    pub is_sampled: bool,
}

impl TraceContext {
    /// The context in a message's first `traceparent`, if that is valid.
    pub fn of(message: &Message<'_>) -> Option<Self> {
        Self::parse(user_properties(message, "traceparent").next()?)
    }

    /// Section 3.2. A later version may add fields, and version `ff` is forbidden.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.trim_matches([' ', '\t']).split('-');
        let [version] = hex(fields.next()?)?;
        let (trace, span, [flags]) = (
            hex(fields.next()?)?,
            hex(fields.next()?)?,
            hex(fields.next()?)?,
        );
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        (is_known && trace != [0; 16] && span != [0; 8]).then_some(Self {
            trace,
            span,
            is_sampled: flags & 1 == 1,
        })
    }
}

/// The mark that the broker has put on a message whose spans are exported.
#[inline]
pub fn sample_of(message: &Message<'_>) -> Option<Sample> {
    message.properties.iter().find_map(|it| match it {
        Property::Sampled(sample) => Some(*sample),
        _ => None,
    })
}

/// As many whole members of a message's `tracestate` as are sure to be passed on.
pub(crate) fn trace_state(message: &Message<'_>) -> String {
    let members = user_properties(message, "tracestate").flat_map(|list| list.split(','));
    let mut state = String::new();
    for member in members.map(str::trim).filter(|it| !it.is_empty()) {
        let comma = if state.is_empty() { "" } else { "," };
        if state.len() + comma.len() + member.len() > MAX_STATE_BYTES {
            break;
        }
        state.extend([comma, member]);
    }
    state
}

/// Names ignore case, as they do in HTTP.
pub(crate) fn user_properties<'a>(
    message: &Message<'a>,
    wanted: &'static str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    message.properties.iter().filter_map(move |it| match *it {
        Property::User(name, value) if name.eq_ignore_ascii_case(wanted) => Some(value),
        _ => None,
    })
}

/// Exactly `N` bytes, in lower case.
pub(crate) fn hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (text.len() == 2 * N && HEXLOWER.decode_mut(text.as_bytes(), &mut bytes).is_ok())
        .then_some(bytes)
}
