//! Last values. A cache is a queue that holds them, and its VPN's [`Values`] finds them by topic.

use std::sync::Arc;

use topicmesh_message::VpnId;
use topicmesh_resource::QueueKind;

use super::{Queue, State, Values};
use crate::{Entry, Lane, MessageId, QueueId};

impl State {
    /// Whether a VPN has any last value.
    pub fn has_values(&self, vpn: VpnId) -> bool {
        self.values(vpn).is_some_and(|values| !values.is_empty())
    }

    /// The first level of each topic that has a last value, with repeats.
    pub fn value_roots(&self) -> impl Iterator<Item = (VpnId, String)> {
        let vpns = (0..).map(VpnId).zip(&self.durable.values);
        vpns.flat_map(|(vpn, values)| values.first_levels().map(move |level| (vpn, level)))
    }

    pub(crate) fn values(&self, vpn: VpnId) -> Option<&Values> {
        self.durable
            .values
            .get(vpn.0 as usize)
            .map(|values| &**values)
    }

    /// A topic's cached messages, oldest first.
    #[inline]
    pub(crate) fn history(&self, vpn: VpnId, topic: &str) -> &[MessageId] {
        self.values(vpn).map_or(&[], |values| values.history(topic))
    }

    /// Differs from what it was if any last value of a VPN has come or gone.
    pub(crate) fn cache_changes(&self, vpn: VpnId) -> u64 {
        self.vpns
            .get(vpn.0 as usize)
            .map_or(0, |vpn| vpn.cache_changes)
    }

    /// The cache that holds a message.
    #[inline]
    pub(crate) fn cache_of(&self, vpn: VpnId, id: MessageId) -> Option<(QueueId, &Queue)> {
        self.caches(vpn)
            .find(|(_, cache)| cache.contains(entry(id)))
    }

    #[inline]
    pub(crate) fn caches(&self, vpn: VpnId) -> impl Iterator<Item = (QueueId, &Queue)> {
        let caches = self
            .vpns
            .get(vpn.0 as usize)
            .map_or(&[][..], |vpn| &vpn.caches);
        caches
            .iter()
            .map(|cache| (*cache, &*self.durable.queues[cache]))
    }

    pub(super) fn values_mut(&mut self, VpnId(vpn): VpnId) -> &mut Values {
        let all = &mut self.durable.values;
        all.resize_with(all.len().max(vpn as usize + 1), Arc::default);
        self.vpns
            .get_mut(vpn as usize)
            .into_iter()
            .for_each(|vpn| vpn.cache_changes += 1);
        Arc::make_mut(&mut all[vpn as usize])
    }

    #[inline]
    pub(super) fn cache(&mut self, vpn: VpnId, topic: &str, id: MessageId, depth: u16) {
        let mut displaced = self.values_mut(vpn).push(topic, id, depth.into());
        while let Some(old) = displaced {
            self.release_value(vpn, old);
            // There are more only if the depth has been lowered.
            let is_deep = self.history(vpn, topic).len() > depth.into();
            displaced = is_deep
                .then(|| self.values_mut(vpn).pop_oldest(topic))
                .flatten();
        }
    }

    pub(super) fn uncache(&mut self, vpn: VpnId, topic: &str, through: MessageId) {
        while self
            .history(vpn, topic)
            .first()
            .is_some_and(|&oldest| oldest <= through)
            && let Some(old) = self.values_mut(vpn).pop_oldest(topic)
        {
            self.release_value(vpn, old);
        }
    }

    /// Forgets the topics of a queue that is about to be deleted, if it is a cache.
    pub(super) fn drop_cache(&mut self, id: QueueId) {
        let found = self
            .durable
            .queues
            .get(&id)
            .filter(|it| it.kind == QueueKind::Cache);
        let Some(cache) = found.cloned() else { return };
        self.vpns[cache.vpn.0 as usize]
            .caches
            .retain(|&other| other != id);
        let lost = self
            .values_mut(cache.vpn)
            .remove_topics(|id| cache.contains(entry(id)));
        lost.into_iter()
            .for_each(|old| self.release_value(cache.vpn, old));
    }

    #[inline]
    fn release_value(&mut self, vpn: VpnId, id: MessageId) {
        if let Some((cache, _)) = self.cache_of(vpn, id) {
            self.remove(cache, entry(id));
        }
    }
}

#[inline]
fn entry(id: MessageId) -> Entry {
    Entry { lane: Lane(0), id }
}
