//! What a change does to catalogs, and to the subscriptions that name their events.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use topicmesh_catalog::{Catalog, Declarations, check_subscription, topics_of};
use topicmesh_resource::{Existing, Invalid, Plan, Resources, Source};
use topicmesh_topic::Filter;

use crate::guaranteed::engine::Engine;

impl Engine {
    /// Refuses a change that leaves a catalog unusable, or an administrator's queue without its
    /// event. What clients have subscribed to, or a file has left behind, only brings a warning,
    /// since neither may hold up a change or a start.
    pub(super) fn check_catalogs(
        &self,
        (wanted, source): (&Resources, Source),
        existing: &Existing<'_>,
        plan: &Plan,
    ) -> Result<Vec<String>, Invalid> {
        let (directory, catalogs) = (self.node.logins.directory(), self.catalogs_after(plan)?);
        let before = |vpn: &str| directory.vpn_named(vpn)?.catalog.as_deref();
        let after = |vpn: &str| catalogs.get(vpn).map(|it| &**it);
        let replaced = wanted.queues.iter().chain(&plan.delete);
        let replaced: HashSet<_> = replaced.map(|it| (&it.vpn, &it.name)).collect();
        let kept = existing.queues.iter().map(|it| it.queue);
        let kept =
            kept.filter(|it| source == Source::Api && !replaced.contains(&(&it.vpn, &it.name)));
        for (queue, is_kept) in wanted
            .queues
            .iter()
            .map(|it| (it, false))
            .chain(kept.map(|it| (it, true)))
        {
            for subscription in &queue.subscriptions {
                if !is_kept || topics_of(&subscription.filter, before(&queue.vpn)).is_ok() {
                    check_subscription(queue, subscription, after(&queue.vpn))?;
                }
            }
        }
        let changed = directory.vpns().filter(|vpn| {
            let name = &vpn.settings.name;
            before(name).map(std::ptr::from_ref) != after(name).map(std::ptr::from_ref)
        });
        let warnings = changed.filter_map(|vpn| {
            let (name, texts) = (&vpn.settings.name, self.node.routes.read().names(vpn.id));
            let filters = texts.iter().flat_map(|it| Filter::native(it));
            let mut stranded = filters.filter_map(|it| Some((topics_of(&it, after(name)).err()?, it)));
            let ((why, example), count) = (stranded.next()?, stranded.count() + 1);
            Some(format!(
                "in VPN {name}, {count} of the present subscriptions by name will attract nothing, such as {example}: {why}"
            ))
        });
        Ok(warnings.collect())
    }

    fn catalogs_after(&self, plan: &Plan) -> Result<HashMap<String, Arc<Catalog>>, Invalid> {
        let (directory, mut catalogs) = (self.node.logins.directory(), HashMap::new());
        for (vpn, declarations) in Declarations::in_broker(&plan.definitions) {
            let current = directory.vpn_named(&vpn).and_then(|it| it.catalog.clone());
            let catalog = match current.filter(|it| it.is_of(&declarations)) {
                Some(same) => same,
                None => match Catalog::new(declarations, &[]) {
                    (catalog, flaws) if flaws.is_empty() => catalog.into(),
                    (_, flaws) => return Err(Invalid::Catalog(flaws[0].to_string())),
                },
            };
            catalogs.insert(vpn, catalog);
        }
        Ok(catalogs)
    }
}
