//! Resources that hold no messages, each kind of which is one list.

use std::collections::{HashMap, HashSet};

use super::Planner;
use crate::{Action, Declared, Invalid, Resource};

impl Planner<'_> {
    pub(super) fn list<T: Resource>(
        &mut self,
        old: &[Declared<T>],
        wanted: &[T],
    ) -> Result<Vec<Declared<T>>, Invalid> {
        let manner = self.manner;
        self.merge(old, wanted, |(resource, source)| {
            manner.removes(resource, *source)
        })
    }

    /// For a kind whose order matters, so that moving one is a change too.
    pub(super) fn ordered_list<T: Resource>(
        &mut self,
        old: &[Declared<T>],
        wanted: &[T],
    ) -> Result<Vec<Declared<T>>, Invalid> {
        let after = self.list(old, wanted)?;
        let keys = |all: &[Declared<T>]| all.iter().map(|it| key(&it.0)).collect::<HashSet<_>>();
        let (had, has) = (keys(old), keys(&after));
        let was = old.iter().filter(|it| has.contains(&key(&it.0)));
        let is = after.iter().filter(|it| had.contains(&key(&it.0)));
        let given: HashSet<_> = wanted.iter().map(key).collect();
        let is_given = |it: &&Declared<T>| given.contains(&key(&it.0));
        for (was, is) in was.filter(is_given).zip(is.filter(is_given)) {
            if key(&was.0) != key(&is.0) {
                let settings = vec!["position".into()];
                self.report(Action::Update { settings }, &is.0);
            }
        }
        Ok(after)
    }

    /// Wanted resources take the order that they are given in. They fill the places of those that
    /// they replace, so that changing one does not move it past the others.
    pub(super) fn merge<T: Resource>(
        &mut self,
        old: &[Declared<T>],
        wanted: &[T],
        goes: impl Fn(&Declared<T>) -> bool,
    ) -> Result<Vec<Declared<T>>, Invalid> {
        let by_key: HashMap<_, _> = old.iter().map(|old| (key(&old.0), old)).collect();
        let (mut keys, mut declared) = (HashSet::new(), Vec::new());
        for resource in wanted {
            resource.check()?;
            self.check_scope(resource)?;
            let old = by_key.get(&key(resource));
            old.map_or(Ok(()), |old| self.check_scope(&old.0))?;
            if let Some(action) = Action::between(old.map(|old| &old.0), resource) {
                self.report(action, resource);
            }
            declared.push((resource.clone(), self.source_after(old.map(|old| old.1))));
            if let Some((_, name)) = keys.replace(key(resource)) {
                return Err(Invalid::Duplicate {
                    kind: T::KIND,
                    name,
                });
            }
        }
        let (mut declared, mut after) = (declared.into_iter(), Vec::new());
        for old in old {
            if keys.contains(&key(&old.0)) {
                after.extend(declared.next());
            } else if goes(old) {
                self.report(Action::Delete { messages: 0 }, &old.0);
            } else {
                after.push(old.clone());
            }
        }
        after.extend(declared);
        Ok(after)
    }
}

fn key<T: Resource>(resource: &T) -> (Option<String>, String) {
    let vpn = T::KIND.is_named_within_vpn().then(|| resource.vpn().into());
    (vpn, resource.name())
}
