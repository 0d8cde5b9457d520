use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use topicmesh_catalog::Catalog;
use topicmesh_message::VpnId;
use topicmesh_resource as resource;

const SECOND: u64 = 1_000_000_000;

/// A VPN that exists.
pub struct Vpn {
    /// What its messages carry.
    pub id: VpnId,
    /// Its name and quotas.
    pub settings: resource::Vpn,
    /// Its events, if it has declared any.
    pub catalog: Option<Arc<Catalog>>,
    epoch: Instant,
    /// When the messages so far will have been paid for at the allowed rate, in nanoseconds.
    paid_until: AtomicU64,
}

impl Vpn {
    pub(crate) fn new(id: VpnId, settings: resource::Vpn, catalog: Option<Arc<Catalog>>) -> Self {
        Self {
            id,
            settings,
            catalog,
            epoch: Instant::now(),
            paid_until: AtomicU64::new(0),
        }
    }

    /// Counts a message against the publish rate, of which one second's worth may come at once.
    /// The error is that rate.
    #[inline]
    pub fn spend(&self, now: Instant) -> Result<(), u32> {
        let Some(rate) = self.settings.max_publish_rate else {
            return Ok(());
        };
        let now = now.saturating_duration_since(self.epoch).as_nanos() as u64;
        let pay = |paid_until: u64| {
            Some(paid_until.max(now) + SECOND / u64::from(rate))
                .filter(|&until| until <= now + SECOND)
        };
        let paid = self.paid_until.fetch_update(Relaxed, Relaxed, pay);
        paid.map(drop).map_err(|_| rate)
    }
}
