//! Random profiles and topics, and a naive judge of them that shares nothing with the broker.

use fastrand::Rng;
use serde_json::Value;

use super::{all_but, only};

pub const USER: &str = "ann";
/// What comes before a queue's name in its network topic.
pub const QUEUES: &str = "#P2P/QUE/";
const WORDS: [&str; 4] = ["a", "ab", "b", USER];
const CLIENT_IDS: [&str; 10] = ["a", "b", "dev", "*", ">", "a*", "a/b", "#", "+", "$x"];

#[derive(Debug)]
pub struct Case {
    pub allows_by_default: bool,
    exceptions: Vec<String>,
    pub client_id: &'static str,
    /// They differ.
    pub topics: Vec<String>,
    /// Native. It is made from the first topic.
    pub filter: String,
    /// Whether the rule comes only after the route has been set up.
    pub is_late: bool,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let client_id = pick(rng, &CLIENT_IDS);
        let shapes = Vec::from_iter((0..rng.usize(1..4)).map(|_| shape(rng)));
        let mut topics = Vec::new();
        for _ in 0..6 {
            let shape = &shapes[rng.usize(..shapes.len())];
            let topic = instance(rng, shape, client_id);
            if !topics.contains(&topic) {
                topics.push(topic);
            }
        }
        let placed = |shape: &String| match rng.u8(..4) {
            0 => vec![shape.clone()],
            1 => vec![[QUEUES, shape].concat()],
            _ => vec![shape.clone(), [QUEUES, shape].concat()],
        };
        Self {
            exceptions: shapes.iter().flat_map(placed).collect(),
            allows_by_default: rng.bool(),
            filter: generalise(rng, &topics[0]),
            is_late: rng.bool(),
            client_id,
            topics,
        }
    }

    pub fn rule(&self) -> Value {
        let exceptions = Vec::from_iter(self.exceptions.iter().map(String::as_str));
        match self.allows_by_default {
            true => all_but(&exceptions),
            false => only(&exceptions),
        }
    }

    pub fn allows(&self, topic: &str, client_id: Option<&str>) -> bool {
        let is_excepted = self
            .exceptions
            .iter()
            .any(|it| self.covers(it, topic, client_id));
        is_excepted != self.allows_by_default
    }

    pub fn attracts(&self, topic: &str) -> bool {
        self.covers(&self.filter, topic, None)
    }

    pub fn mqtt_filter(&self) -> String {
        self.filter.replace('*', "+").replace('>', "+/#")
    }

    fn covers(&self, pattern: &str, topic: &str, client_id: Option<&str>) -> bool {
        let (pattern, levels) = (
            Vec::from_iter(pattern.split('/')),
            Vec::from_iter(topic.split('/')),
        );
        for (depth, &wanted) in pattern.iter().enumerate() {
            let Some(&level) = levels.get(depth) else {
                return false;
            };
            let is_reserved = |text: &str| depth == 0 && text.starts_with(['$', '#']);
            let fits = match wanted {
                "*" | ">" if is_reserved(level) => false,
                ">" => return true,
                "$client-username" => level == USER,
                "$client-id" => {
                    match client_id.filter(|id| !id.contains('/') && !is_reserved(id)) {
                        Some(id) => level == id,
                        None => return self.allows_by_default,
                    }
                }
                _ => wanted
                    .strip_suffix('*')
                    .map_or(level == wanted, |it| level.starts_with(it)),
            };
            if !fits {
                return false;
            }
        }
        pattern.len() == levels.len()
    }
}

fn pick(rng: &mut Rng, from: &[&'static str]) -> &'static str {
    from[rng.usize(..from.len())]
}

fn shape(rng: &mut Rng) -> String {
    let choices = [
        "a",
        "b",
        "*",
        "a*",
        "$client-username",
        "$client-id",
        "$client-id",
    ];
    let mut levels = Vec::from_iter((0..rng.usize(1..4)).map(|_| pick(rng, &choices)));
    levels.extend(rng.bool().then_some(">"));
    levels.join("/")
}

/// A topic that a shape covers, or nearly does.
fn instance(rng: &mut Rng, shape: &str, client_id: &str) -> String {
    let mut levels = Vec::new();
    for level in shape.split('/') {
        let is_publishable =
            !(client_id.contains(['+', '#']) || levels.is_empty() && client_id.starts_with('$'));
        match level {
            _ if rng.u8(..6) == 0 => levels.push(pick(rng, &WORDS)),
            "a" | "b" => levels.push(level),
            "$client-username" => levels.push(USER),
            "$client-id" if is_publishable => levels.push(client_id),
            ">" => levels.extend((0..rng.usize(..3)).map(|_| pick(rng, &WORDS))),
            _ => levels.push(pick(rng, &WORDS)),
        }
    }
    levels.join("/")
}

fn generalise(rng: &mut Rng, topic: &str) -> String {
    let is_exact = rng.u8(..3) == 0;
    let mut levels = Vec::new();
    for level in topic.split('/') {
        match rng.u8(..4) {
            _ if level.contains(['*', '>', '$']) => levels.push("*"),
            0 if !is_exact => levels.push("*"),
            1 if !is_exact => {
                levels.push(">");
                break;
            }
            _ => levels.push(level),
        }
    }
    levels.join("/")
}
