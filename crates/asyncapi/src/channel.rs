//! Channels, messages and operations, in one form for AsyncAPI 2 and 3.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::EXTENSION;
use crate::document::Node;
use crate::report::Refusal;

const MAX_TRAITS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Edition {
    Two,
    Three,
}

/// All that a document says about one address.
pub(crate) struct Channel<'a> {
    pub node: Node<'a>,
    /// Its key, which in AsyncAPI 2 is only the address.
    pub id: Option<&'a str>,
    pub address: &'a str,
    pub messages: Vec<Layers<'a>>,
    pub operations: Vec<Operation<'a>>,
}

pub(crate) struct Operation<'a> {
    pub sends: bool,
    pub layers: Layers<'a>,
}

/// An object and its traits.
pub(crate) struct Layers<'a> {
    pub node: Node<'a>,
    /// The one that prevails comes first.
    all: Vec<Node<'a>>,
}

impl Edition {
    pub fn of(root: Node<'_>) -> Result<Self, Refusal> {
        let Some(version) = root.child("asyncapi") else {
            return Err(match root.child("openapi").or(root.child("swagger")) {
                Some(other) => other.refusal(
                    "this is OpenAPI, which describes no events; give an AsyncAPI document",
                ),
                None => root.refusal(
                    "this is not AsyncAPI, which has a field such as `asyncapi: 3.0.0` at the top",
                ),
            });
        };
        let text = version.text().unwrap_or_default();
        match text.trim().split('.').next() {
            Some("2") => Ok(Self::Two),
            Some("3") => Ok(Self::Three),
            _ => Err(version.refusal(format_args!(
                "AsyncAPI {text:?} cannot be read; convert the document to 2.x or 3.x"
            ))),
        }
    }
}

impl<'a> Layers<'a> {
    fn new(node: Node<'a>, edition: Edition) -> Result<Self, Refusal> {
        let mut all = Vec::from_iter(node.members("traits").into_iter().rev().map(Node::follow));
        if all.len() > MAX_TRAITS {
            return Err(node.refusal(format_args!(
                "it has more than {MAX_TRAITS} traits; merge some"
            )));
        }
        // In 2.x a trait overrides its object, and in 3.x it does not.
        all.insert(
            if edition == Edition::Two {
                all.len()
            } else {
                0
            },
            node,
        );
        all.iter().try_for_each(|it| it.visit())?;
        Ok(Self { node, all })
    }

    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.find(&[key])
    }

    pub fn find(&self, path: &[&str]) -> Option<Node<'a>> {
        self.all
            .iter()
            .find_map(|&layer| path.iter().try_fold(layer, |node, key| node.get(key)))
    }
}

/// The channels that have an address. Those that share one are merged.
pub(crate) fn channels(root: Node<'_>, edition: Edition) -> Result<Vec<Channel<'_>>, Refusal> {
    let mut all = Channels {
        edition,
        list: Vec::new(),
        by_address: BTreeMap::new(),
        by_node: HashMap::new(),
        messages: HashSet::new(),
    };
    for written in root.members("channels") {
        all.add(written)?;
    }
    if edition == Edition::Three {
        for written in root.members("operations") {
            all.add_operation(written.follow())?;
        }
    }
    Ok(all.list)
}

struct Channels<'a> {
    edition: Edition,
    list: Vec<Channel<'a>>,
    by_address: BTreeMap<&'a str, usize>,
    by_node: HashMap<usize, usize>,
    /// Each channel's position with each of its messages.
    messages: HashSet<(usize, usize)>,
}

impl<'a> Channels<'a> {
    fn add(&mut self, written: Node<'a>) -> Result<Option<usize>, Refusal> {
        let node = written.follow();
        let (id, address) = match self.edition {
            Edition::Two => (None, Some(written.key())),
            Edition::Three => (
                Some(written.key()),
                node.get("address")
                    .and_then(|it| it.str().inspect(|_| _ = it.take())),
            ),
        };
        let Some(address) = address else {
            node.leave("a channel with no address");
            return Ok(None);
        };
        node.spend(address.len());
        node.visit()?;
        // Two versions of one of our events may have the same template.
        let known = self
            .by_address
            .get(address)
            .filter(|_| node.get(EXTENSION).is_none());
        let at = known.copied().unwrap_or(self.list.len());
        if at == self.list.len() {
            self.by_address.insert(address, at);
            self.list.push(Channel {
                node,
                id,
                address,
                messages: Vec::new(),
                operations: Vec::new(),
            });
        }
        self.by_node.insert(node.id, at);
        if self.edition == Edition::Three {
            node.members("messages")
                .into_iter()
                .try_for_each(|it| self.add_message(at, it))?;
            return Ok(Some(at));
        }
        // These say what others may do, so the application does the opposite.
        for (key, sends) in [("subscribe", true), ("publish", false)] {
            let Some(operation) = node.get(key) else {
                continue;
            };
            operation.open();
            if let Some(message) = operation.get("message") {
                let choices = message.get("oneOf").map_or(vec![message], Node::children);
                choices
                    .into_iter()
                    .try_for_each(|it| self.add_message(at, it))?;
            }
            let layers = Layers::new(operation, self.edition)?;
            self.list[at].operations.push(Operation { sends, layers });
        }
        Ok(Some(at))
    }

    fn add_message(&mut self, at: usize, written: Node<'a>) -> Result<(), Refusal> {
        let node = written.follow();
        written.visit()?;
        node.open();
        if self.messages.insert((at, node.id)) {
            self.list[at]
                .messages
                .push(Layers::new(node, self.edition)?);
        }
        Ok(())
    }

    fn add_operation(&mut self, node: Node<'a>) -> Result<(), Refusal> {
        // An export derives these from its tables, and they are compared with those later.
        if node.get(EXTENSION).is_some() {
            return Ok(());
        }
        let sends = node.get("action").and_then(|it| {
            it.read(|it| ["receive", "send"].iter().position(|&action| action == it))
        });
        let (Some(sends), Some(channel)) = (sends.map(|it| it == 1), node.get("channel")) else {
            return Err(node.refusal(
                "an operation needs a `channel`, and an `action` that is \"send\" or \"receive\"",
            ));
        };
        let at = match self.by_node.get(&channel.id) {
            Some(&at) => Some(at),
            None => self.add(channel)?,
        };
        let Some(at) = at else {
            node.leave("an operation on a channel with no address");
            return Ok(());
        };
        let chosen = node.members("messages");
        if (1..self.list[at].messages.len()).contains(&chosen.len()) {
            node.remark(
                "changed: an operation on some of a channel's messages is now on all of them",
            );
        }
        chosen
            .into_iter()
            .try_for_each(|it| self.add_message(at, it))?;
        let layers = Layers::new(node, self.edition)?;
        self.list[at].operations.push(Operation { sends, layers });
        Ok(())
    }
}
