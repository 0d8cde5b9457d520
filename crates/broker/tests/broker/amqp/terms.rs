//! Sources and messages, as tests ask for them.

use topicmesh_amqp::composite::*;
use topicmesh_amqp::field::{Built, Encode, Symbol, Symbols, describe};

/// What a receiving link asks for.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub name: &'a str,
    /// Without one, the source is dynamic.
    pub address: Option<&'a str>,
    pub is_durable: bool,
    pub capabilities: &'a [&'a str],
    pub selector: Option<&'a str>,
    pub no_local: bool,
    pub browses: bool,
    pub is_presettled: bool,
    pub max_message_size: Option<u64>,
}

struct Described<'a, T>(u64, &'a T);

impl<'a> From<&'a str> for Terms<'a> {
    fn from(address: &'a str) -> Self {
        Self {
            name: "link",
            address: Some(address),
            ..Self::default()
        }
    }
}

impl<'a> Terms<'a> {
    pub fn durable(name: &'a str, address: &'a str) -> Self {
        Self {
            name,
            is_durable: true,
            ..address.into()
        }
    }

    /// As JMS without a client id asks for it.
    pub fn shared(name: &'a str, address: &'a str) -> Self {
        Self {
            name,
            capabilities: &["shared", "global"],
            ..address.into()
        }
    }

    pub fn browsing(address: &'a str) -> Self {
        Self {
            browses: true,
            ..address.into()
        }
    }

    pub fn selecting(self, selector: &'a str) -> Self {
        Self {
            selector: Some(selector),
            ..self
        }
    }

    pub fn source(&self) -> Built {
        let filter = Built::map(|map| {
            if let Some(selector) = &self.selector {
                map.entry(&Symbol("selector"), &Described(SELECTOR_FILTER, selector));
            }
            if self.no_local {
                map.entry(&Symbol("no-local"), &Described(NO_LOCAL_FILTER, &""));
            }
        });
        Built::of(&Source {
            address: self.address,
            durable: self.is_durable.then_some(2),
            dynamic: Some(self.address.is_none()),
            distribution_mode: self.browses.then_some(Symbol("copy")),
            filter: filter.value(),
            capabilities: Built::of(&Symbols(self.capabilities)).value(),
            ..Source::default()
        })
    }
}

impl<T: Encode> Encode for Described<'_, T> {
    fn encode(&self, out: &mut Vec<u8>) {
        describe(self.0, out);
        self.1.encode(out);
    }
}

pub fn encoded(value: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

pub fn section(kind: u64, value: &impl Encode) -> Vec<u8> {
    encoded(&Described(kind, value))
}

/// A message that is only a string.
pub fn text(body: &str) -> Vec<u8> {
    section(VALUE, &body)
}

/// A message that says where it goes.
pub fn addressed(to: &str, body: &str) -> Vec<u8> {
    [
        encoded(&Properties {
            to: Some(to),
            ..Properties::default()
        }),
        text(body),
    ]
    .concat()
}

/// A message whose body is also its application property `tag`.
pub fn tagged(body: &str) -> Vec<u8> {
    let properties = Built::map(|it| it.entry(&"tag", &body));
    [
        section(APPLICATION_PROPERTIES, &properties.value()),
        text(body),
    ]
    .concat()
}
