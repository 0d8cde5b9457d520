//! Refusing a change that would leave a catalog unusable, or a queue subscribed to no event.

use hashbrown::{HashMap, HashSet};
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::{Existing, Invalid, Plan};

use crate::admission::topics_of;
use crate::guaranteed::engine::Engine;

impl Engine {
    pub(super) fn check_catalogs(
        &self,
        existing: &Existing<'_>,
        plan: &Plan,
    ) -> Result<(), Invalid> {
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
        let put = plan.put.iter().map(|it| &it.0);
        let replaced: HashSet<_> = put
            .clone()
            .chain(&plan.delete)
            .map(|it| (&it.vpn, &it.name))
            .collect();
        let kept = existing.queues.iter().map(|it| it.queue);
        for queue in put.chain(kept.filter(|it| !replaced.contains(&(&it.vpn, &it.name)))) {
            let catalog = catalogs.get(&queue.vpn).map(|it| &**it);
            for subscription in queue.all_subscriptions() {
                topics_of(&subscription.filter, catalog).map_err(|why| {
                    Invalid::Catalog(format!(
                        "queue {:?} subscribes to {subscription}, but {why}",
                        queue.name
                    ))
                })?;
            }
        }
        Ok(())
    }
}
