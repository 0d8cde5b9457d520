//! The rules, and one catalog's findings less those that it waives.

use hashbrown::{HashMap, HashSet};
use topicmesh_catalog::{Catalog, Definition, Flaw};
use topicmesh_resource::{LevelType, Resource, ResourceKind, Waivers};

use super::{Finding, Severity, Tables};

/// The errors that can be waived. Any rule that is in neither list is an error that cannot.
const ERRORS: [&str; 4] = ["environment", "clash", "limit", "dead-filter"];
const WARNINGS: [&str; 7] = [
    "no-version",
    "verb-tense",
    "level-order",
    "letter-case",
    "unconsumed",
    "possible-clash",
    "unknown-name",
];
const UNUSED_WAIVER: &str = "unused-waiver";

/// Where in a file something is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub kind: ResourceKind,
    pub name: String,
    /// The table's position among those of its kind. If this is left out, its name tells.
    pub table: Option<usize>,
    pub keys: Vec<String>,
    pub item: Option<usize>,
    /// The domain whose waivers apply.
    pub domain: Option<String>,
}

pub struct Report<'a> {
    pub catalog: &'a Catalog,
    tables: &'a Tables,
    /// Each table's waivers, by its kind and name.
    waivers: HashMap<(ResourceKind, String), &'a Waivers>,
    used: HashSet<(ResourceKind, String, &'a str)>,
    found: Vec<(Place, Finding)>,
}

impl Place {
    pub fn of<T: Resource>(resource: &T, keys: &[&str]) -> Self {
        Self::new(T::KIND, resource.name(), keys)
    }

    pub fn new(kind: ResourceKind, name: String, keys: &[&str]) -> Self {
        let keys = keys.iter().map(|&it| it.into()).collect();
        Self {
            kind,
            name,
            table: None,
            keys,
            item: None,
            domain: None,
        }
    }

    pub fn of_event(definition: &Definition, keys: &[&str]) -> Self {
        Self {
            domain: Some(definition.event.domain.clone()),
            ..Self::of(&definition.event, keys)
        }
    }

    pub fn at(mut self, key: &str, item: Option<usize>) -> Self {
        self.keys.push(key.into());
        Self { item, ..self }
    }

    pub fn finding(&self, rule: &'static str, vpn: &str, reason: String, fix: String) -> Finding {
        let is_warning = WARNINGS.contains(&rule) || rule == UNUSED_WAIVER;
        let severity = if is_warning {
            Severity::Warning
        } else {
            Severity::Error
        };
        Finding {
            line: 0,
            severity,
            rule,
            kind: self.kind,
            name: self.name.clone(),
            vpn: vpn.into(),
            reason,
            fix,
        }
    }
}

impl<'a> Report<'a> {
    pub(super) fn new(catalog: &'a Catalog, tables: &'a Tables) -> Self {
        let waivers = waivers_of(catalog)
            .map(|(place, waivers)| ((place.kind, place.name), waivers))
            .collect();
        Self {
            catalog,
            tables,
            waivers,
            used: HashSet::new(),
            found: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        rule: &'static str,
        mut place: Place,
        reason: impl Into<String>,
        fix: impl Into<String>,
    ) {
        if !self.waives(rule, &place) {
            let vpn = &self.catalog.root().vpn;
            place.table = place
                .table
                .or_else(|| self.tables.position(place.kind, vpn, &place.name));
            let finding = place.finding(rule, vpn, reason.into(), fix.into());
            self.found.push((place, finding));
        }
    }

    pub fn add_flaw(&mut self, flaw: Flaw) {
        let place = Place::new(flaw.kind, flaw.name, &[]).at(flaw.key, flaw.item);
        self.add(flaw.rule, place, flaw.reason, flaw.fix);
    }

    /// Notes that the waivers which apply have been of use.
    pub fn waives(&mut self, rule: &'static str, place: &Place) -> bool {
        let own = [
            (place.kind, &place.name),
            (ResourceKind::Catalog, &self.catalog.root().vpn),
        ];
        let mut is_waived = false;
        for (kind, name) in own
            .into_iter()
            .chain(place.domain.iter().map(|it| (ResourceKind::Domain, it)))
        {
            if is_waivable(rule)
                && self
                    .waivers
                    .get(&(kind, name.clone()))
                    .is_some_and(|it| it.contains_key(rule))
            {
                self.used.insert((kind, name.clone(), rule));
                is_waived = true;
            }
        }
        is_waived
    }

    pub fn has_queue(&self, name: &str) -> bool {
        self.tables
            .position(ResourceKind::Queue, &self.catalog.root().vpn, name)
            .is_some()
    }

    /// Where a field has its rules from, and those as they were written.
    pub fn declaration(
        &self,
        definition: &'a Definition,
        field: &str,
    ) -> Option<(Place, &'a LevelType)> {
        let (keys, root) = (["levels", field], self.catalog.root());
        let domain = definition.domain.map(|at| &self.catalog.domains()[at]);
        let own = definition
            .event
            .levels
            .get(field)
            .map(|it| (Place::of_event(definition, &keys), it));
        own.or_else(|| {
            domain?
                .levels
                .get(field)
                .and_then(|it| Some((Place::of(domain?, &keys), it)))
        })
        .or_else(|| {
            root.levels
                .get(field)
                .map(|it| (Place::of(root, &keys), it))
        })
    }

    pub fn finish(mut self) -> Vec<(Place, Finding)> {
        for (place, waivers) in waivers_of(self.catalog) {
            for rule in waivers.keys() {
                let place = place.clone().at(rule, None);
                if !is_waivable(rule) {
                    let fix = format!(
                        "name one of {}; what keeps a file from being applied must be mended",
                        [&ERRORS[..], &WARNINGS].concat().join(", ")
                    );
                    self.add(
                        "bad-waiver",
                        place,
                        format!("{rule:?} is not a rule that can be waived"),
                        fix,
                    );
                } else if !self
                    .used
                    .contains(&(place.kind, place.name.clone(), &**rule))
                {
                    self.add(
                        UNUSED_WAIVER,
                        place,
                        format!("its waiver of {rule} waives nothing"),
                        "remove the waiver",
                    );
                }
            }
        }
        self.found
    }
}

fn is_waivable(rule: &str) -> bool {
    ERRORS.contains(&rule) || WARNINGS.contains(&rule)
}

fn waivers_of(catalog: &Catalog) -> impl Iterator<Item = (Place, &Waivers)> {
    fn of<'a>(resource: &impl Resource, waivers: &'a Waivers) -> Option<(Place, &'a Waivers)> {
        (!waivers.is_empty()).then(|| (Place::of(resource, &["waive"]), waivers))
    }
    (of(catalog.root(), &catalog.root().waive).into_iter())
        .chain(catalog.domains().iter().filter_map(|it| of(it, &it.waive)))
        .chain(
            catalog
                .events()
                .iter()
                .filter_map(|it| of(&it.event, &it.event.waive)),
        )
        .chain(
            catalog
                .applications()
                .iter()
                .filter_map(|it| of(it, &it.waive)),
        )
}
