//! The client's subscriptions and how far each has got, from which they are made again.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use foldhash::HashMap;
use topicmesh_mqtt::{Properties, Property, RetainHandling, extension};

use crate::error::{Error, Result};
use crate::subscription::Subscription;

/// The largest Subscription Identifier (section 3.8.2.1.2).
pub(crate) const LAST_NUMBER: u32 = 268_435_455;

#[derive(Default)]
pub(crate) struct Roster {
    /// From the SUBSCRIBE on, since messages may come before its answer.
    entries: BTreeMap<u32, Entry>,
    /// The numbers of those that the broker has granted, by filter.
    granted: HashMap<String, u32>,
    last_number: u32,
    /// Whether any has had credit or a replay. If not, messages need no looking at.
    is_counting: bool,
}

struct Entry {
    id: NonZeroU16,
    /// In MQTT spelling.
    filter: String,
    /// Its credit is what is left, and its replay begins after the last message.
    subscription: Subscription,
    has_gone_live: bool,
}

impl Roster {
    pub fn add(&mut self, id: NonZeroU16, filter: String, subscription: Subscription) -> u32 {
        self.last_number = self.last_number % LAST_NUMBER + 1;
        while self.entries.contains_key(&self.last_number) {
            self.last_number = self.last_number % LAST_NUMBER + 1;
        }
        self.is_counting |= subscription.is_counted();
        let entry = Entry {
            id,
            filter,
            subscription,
            has_gone_live: false,
        };
        self.entries.insert(self.last_number, entry);
        self.last_number
    }

    /// Appends its SUBSCRIBE.
    pub fn encode(&self, number: u32, out: &mut Vec<u8>) {
        if let Some(entry) = self.entries.get(&number) {
            (entry.subscription)
                .encode(entry.id, &entry.filter, number, out)
                .expect("it was encoded before it was added");
        }
    }

    /// It replaces any earlier one with the same filter.
    pub fn grant(&mut self, number: u32) {
        if let Some(entry) = self.entries.get(&number)
            && let Some(earlier) = self.granted.insert(entry.filter.clone(), number)
            && earlier != number
        {
            self.entries.remove(&earlier);
        }
    }

    /// Forgets one that was refused, and returns its filter as the program wrote it.
    pub fn refuse(&mut self, number: u32) -> String {
        let entry = self.entries.remove(&number);
        entry.map(|it| it.subscription.text).unwrap_or_default()
    }

    pub fn remove(&mut self, filter: &str) {
        if let Some(number) = self.granted.remove(filter) {
            self.entries.remove(&number);
        }
    }

    /// Notes a message with these properties.
    #[inline]
    pub fn count(&mut self, properties: Properties<'_>) {
        if !self.is_counting {
            return;
        }
        for property in properties.iter() {
            if let Property::SubscriptionIdentifier(number) = property
                && let Some(entry) = self.entries.get_mut(&number)
            {
                entry.advance(properties);
            }
        }
    }

    /// Fails if a replay could not go on exactly where it was.
    pub fn check_replays(&self, cause: &Error) -> Result<()> {
        match self.entries.values().find(|it| it.has_lost_its_place()) {
            Some(entry) => Err(Error::ReplayCut {
                filter: entry.subscription.text.clone(),
                cause: Box::new(cause.clone()),
            }),
            None => Ok(()),
        }
    }

    /// Has those under one inbox, in MQTT spelling, follow it to another.
    pub fn move_inbox(&mut self, old: &str, new: &str) {
        for (&number, entry) in &mut self.entries {
            let rest = entry.filter.strip_prefix(old);
            if let Some(rest) = rest.filter(|it| it.is_empty() || it.starts_with('/')) {
                let filter = format!("{new}{rest}");
                if self.granted.get(&entry.filter) == Some(&number) {
                    self.granted.remove(&entry.filter);
                    self.granted.insert(filter.clone(), number);
                }
                entry.filter = filter;
            }
        }
    }

    /// The packet identifiers and numbers of those to make again, oldest first.
    ///
    /// That is all of them, even in a session that was kept: credit and temporary queues end with
    /// a connection, and the session may be one whose renewal was cut short.
    pub fn renewals(&mut self, session_present: bool) -> impl Iterator<Item = (NonZeroU16, u32)> {
        let granted = &self.granted;
        self.entries.iter_mut().filter_map(move |(&number, entry)| {
            (granted.get(&entry.filter) == Some(&number)).then(|| {
                let handling = &mut entry.subscription.options.retain_handling;
                *handling = match *handling {
                    RetainHandling::Never => RetainHandling::Never,
                    _ if session_present => RetainHandling::IfNew,
                    _ => RetainHandling::Always,
                };
                (entry.id, number)
            })
        })
    }
}

impl Entry {
    fn advance(&mut self, properties: Properties<'_>) {
        if let Some(credit) = &mut self.subscription.credit {
            *credit = credit.saturating_sub(1);
        }
        if let Some(since) = &mut self.subscription.replay {
            let position = properties.iter().find_map(|property| match property {
                Property::User((extension::POSITION, position)) => Some(position),
                _ => None,
            });
            match position.filter(|it| it.parse::<u64>().is_ok()) {
                Some(position) => position.clone_into(since),
                None => self.has_gone_live = true,
            }
        }
    }

    /// Live messages have no position, and an age would by now mean a later time.
    fn has_lost_its_place(&self) -> bool {
        self.subscription.replay.as_ref().is_some_and(|since| {
            let is_fixed = since == "start" || since.contains(':') || since.parse::<u64>().is_ok();
            self.has_gone_live || !is_fixed
        })
    }
}
