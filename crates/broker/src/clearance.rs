//! A connected client's rights, which the spool's thread replaces when definitions change.

use std::fmt;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};

use parking_lot::Mutex;
use topicmesh_access::{Proof, Rights};
use topicmesh_mqtt::extension::CAUGHT_UP;
use topicmesh_topic::Topic;

use crate::client::Client;
use crate::conflation::Pace;
use crate::events::Subject;
use crate::node::Node;

/// Subscribing to this brings one message, whose payload is the client's inbox topic.
pub const REPLY_TO: &str = "$SYS/client/reply-to";

/// Whether the broker speaks on a topic to one client about itself, which no rule governs.
pub fn is_notice(topic: &str) -> bool {
    topic == REPLY_TO || topic == CAUGHT_UP
}

pub struct Clearance {
    pub proof: Proof,
    rights: Mutex<Arc<Rights>>,
    /// Whether a subscription may attract what the rights bar. Until then, delivery checks nothing.
    is_screened: AtomicBool,
    /// Whether it has asked for an event by name, and so gets the fields of events.
    is_labelled: AtomicBool,
    /// Whether the rights have been replaced since the client's shard last took them.
    is_new: AtomicBool,
    is_revoked: AtomicBool,
    /// The [`Pace`] that the rights set, or 0.
    pace: AtomicU8,
}

/// What delivery must check each message against.
pub struct Screen(Arc<Rights>);

impl Clearance {
    pub fn new(proof: Proof, rights: Rights) -> Self {
        Self {
            proof,
            pace: pace_of(&rights).into(),
            rights: Mutex::new(Arc::new(rights)),
            is_screened: AtomicBool::new(false),
            is_labelled: AtomicBool::new(false),
            is_new: AtomicBool::new(false),
            is_revoked: AtomicBool::new(false),
        }
    }

    pub fn rights(&self) -> Arc<Rights> {
        self.rights.lock().clone()
    }

    /// Brings the shard's own copy up to date.
    #[inline]
    pub fn refresh(&self, copy: &mut Arc<Rights>) {
        if self.is_new.load(SeqCst) {
            self.is_new.store(false, SeqCst);
            *copy = self.rights();
        }
    }

    pub fn replace(&self, rights: Rights) {
        let mut current = self.rights.lock();
        if !rights.receives_as_much_as(&current) {
            self.begin_screening();
        }
        self.pace.store(pace_of(&rights), SeqCst);
        *current = Arc::new(rights);
        self.is_new.store(true, SeqCst);
    }

    /// Refuses whatever the client sends before its connection closes, and its will.
    pub fn revoke(&self) {
        self.is_revoked.store(true, SeqCst);
        self.replace(self.rights().revoked());
    }

    /// Whether its proof has stopped letting it in.
    pub fn is_revoked(&self) -> bool {
        self.is_revoked.load(SeqCst)
    }

    /// How its user conflates the direct subscriptions that do not say.
    #[inline]
    pub fn pace(&self) -> Option<Pace> {
        NonZeroU8::new(self.pace.load(SeqCst)).map(Pace)
    }

    pub fn begin_screening(&self) {
        self.is_screened.store(true, SeqCst);
    }

    /// It is screened too, since the topics of an event can change.
    pub fn begin_labelling(&self) {
        self.begin_screening();
        self.is_labelled.store(true, SeqCst);
    }

    #[inline]
    pub fn is_labelled(&self) -> bool {
        self.is_labelled.load(SeqCst)
    }

    #[inline]
    pub fn screen(&self) -> Option<Screen> {
        self.is_screened.load(SeqCst).then(|| Screen(self.rights()))
    }

    #[inline]
    pub fn may_receive(&self, topic: Topic<'_>) -> bool {
        self.screen().is_none_or(|screen| screen.passes(topic))
    }
}

fn pace_of(rights: &Rights) -> u8 {
    rights
        .conflation()
        .map_or(0, |time| Pace::at_least(time).0.get())
}

impl Screen {
    #[inline]
    pub fn passes(&self, topic: Topic<'_>) -> bool {
        self.0.may_receive(topic) || is_notice(topic.as_str())
    }

    /// Reports messages that did not pass. `topic` is that of one of them.
    #[cold]
    pub fn report(&self, node: &Node, client: &Client, count: u64, topic: Topic<'_>) {
        let rule =
            fmt::from_fn(|f| f.write_str(&self.0.withholding_rule(topic).unwrap_or_default()));
        node.report_withheld(Subject::Client(client), count, topic, &rule);
    }
}

impl Node {
    /// Counts messages that were kept from a subscriber. `topic` is that of one of them.
    #[cold]
    pub fn report_withheld(
        &self,
        subject: Subject<'_>,
        count: u64,
        topic: Topic<'_>,
        why: &dyn fmt::Display,
    ) {
        let detail = format_args!("{count} messages were withheld: {why}");
        // An event that is withheld must not raise another for the same subscription to attract.
        match topic.first_level() {
            "#LOG" => self.tallies.add_quietly("MESSAGE_WITHHELD", count),
            _ => self.report("MESSAGE_WITHHELD", count, subject, &detail),
        }
    }
}
