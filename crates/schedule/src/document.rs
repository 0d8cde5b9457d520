//! What the schedule says, whichever markup it is written in.

use topicmesh_resource::{Domain, Enforcement, Part};

use crate::diagram::Diagram;
use crate::schedule::{Line, Schedule, type_of};

/// The most items that one list shows. CSV has room for more.
const MAX_ENTRIES: usize = 20;
const MAX_ITEMS: usize = 50;

pub(crate) const TITLE: &str = "Topic Schedule";

pub(crate) enum Block {
    Heading(usize, String),
    /// The schedule's own words.
    Note(&'static str),
    /// Names with their values.
    Facts(Vec<(&'static str, Cell)>),
    Table(&'static [&'static str], Vec<Vec<Cell>>),
    Diagram(Diagram),
}

/// Items, to be shown with commas between them.
pub(crate) type Cell = Vec<Item>;

pub(crate) enum Item {
    Text(String),
    Code(String),
}

pub(crate) fn blocks(schedule: &Schedule<'_>) -> Vec<Block> {
    let catalog = schedule.catalog;
    let mut all = vec![
        Block::Heading(2, format!("VPN {}", catalog.root().vpn)),
        Block::Heading(3, "Root schema".into()),
        root(schedule),
    ];
    if let Some(diagram) = Diagram::of(schedule) {
        all.push(Block::Heading(3, "Who sends what to whom".into()));
        all.push(Block::Note(match diagram.has_domains {
            true => "Each domain stands for its events. A dashed arrow goes through a queue.",
            false => "A dashed arrow goes through a queue.",
        }));
        all.push(Block::Diagram(diagram));
    }
    let mut parents = hashbrown::HashMap::new();
    for domain in catalog.domains() {
        parents.extend(domain.delegates.iter().map(|it| (it, &domain.name)));
    }
    let mut lines = schedule.lines.iter().peekable();
    for (at, it) in catalog.domains().iter().enumerate() {
        all.push(Block::Heading(3, format!("Domain {}", it.name)));
        all.push(domain(it, parents.get(&it.name).copied()));
        while let Some(line) = lines.next_if(|line| line.definition.domain <= Some(at)) {
            event(line, &mut all);
        }
    }
    let rows = Vec::from_iter(catalog.applications().iter().map(|it| {
        vec![
            texts([&it.name]),
            texts(&it.owner),
            codes(&it.publishes),
            codes(&it.subscribes),
            codes(&it.queues),
            texts(&it.description),
        ]
    }));
    if !rows.is_empty() {
        all.push(Block::Heading(3, "Applications".into()));
        let names = &[
            "Application",
            "Owner",
            "Publishes",
            "Subscribes to",
            "Queues",
            "Description",
        ];
        all.push(Block::Table(names, rows));
    }
    all
}

fn root(schedule: &Schedule<'_>) -> Block {
    let (root, scheme) = (schedule.catalog.root(), schedule.catalog.scheme());
    let spell = |it: &Part| format!("{}{}", it.name, if it.any_number { "…" } else { "" });
    let limits = scheme
        .iter()
        .filter_map(|it| Some(format!("{} characters for {}", it.max_length?, it.name)));
    let limits = (root.max_levels.map(|it| format!("{it} levels")).into_iter())
        .chain(root.max_length.map(|it| format!("{it} bytes")))
        .chain(limits);
    let outside = enforcement(root.enforce.unwrap_or(Enforcement::Off));
    facts([
        ("Description", texts(&root.description)),
        (
            "Form of a topic",
            codes([Vec::from_iter(scheme.iter().map(spell)).join("/")]),
        ),
        ("At most", texts(limits)),
        ("Never a level", codes(root.environments.iter().flatten())),
        ("Topics in no domain", texts([outside])),
        (
            "Domains",
            texts(schedule.catalog.domains().iter().map(|it| &it.name)),
        ),
        ("Events", texts([schedule.lines.len()])),
    ])
}

fn domain(domain: &Domain, parent: Option<&String>) -> Block {
    facts([
        ("Description", texts(&domain.description)),
        ("Owner", texts([&domain.owner])),
        ("Prefix", codes([&domain.prefix])),
        ("Delegated by", texts(parent)),
        ("Delegates to", texts(&domain.delegates)),
        ("Undeclared topics", texts([enforcement(domain.enforce)])),
    ])
}

fn event(line: &Line<'_>, all: &mut Vec<Block>) {
    let (event, (entries, more)) = (&line.definition.event, line.entries(MAX_ENTRIES));
    let or_nobody = |cell: Cell| {
        if cell.is_empty() {
            texts(["nobody"])
        } else {
            cell
        }
    };
    all.push(Block::Heading(4, format!("Event {}", line.definition.key)));
    all.push(facts([
        ("Description", texts(&event.description)),
        ("Template", codes([&event.topic])),
        (
            "Version",
            texts(Some(line.version()).filter(|it| !it.is_empty())),
        ),
        ("State", texts([event.state])),
        ("Content type", codes(&event.content_type)),
        ("Published by", or_nobody(texts(&line.publishers))),
        ("Consumed by", or_nobody(texts(&line.consumers))),
        (
            "Catalog entries",
            codes(entries).into_iter().chain(texts(more)).collect(),
        ),
    ]));
    let rows = Vec::from_iter(line.definition.fields.iter().map(|field| {
        vec![
            texts([field.level + 1]),
            codes([&field.name]),
            texts([type_of(field, MAX_ITEMS)]),
            texts(&field.rules.description),
        ]
    }));
    if !rows.is_empty() {
        all.push(Block::Table(
            &["Level", "Field", "Type", "Description"],
            rows,
        ));
    }
}

fn enforcement(enforcement: Enforcement) -> &'static str {
    match enforcement {
        Enforcement::Off => "allowed",
        Enforcement::Warn => "reported",
        Enforcement::Reject => "refused",
    }
}

fn facts<const N: usize>(all: [(&'static str, Cell); N]) -> Block {
    Block::Facts(all.into_iter().filter(|it| !it.1.is_empty()).collect())
}

fn texts(all: impl IntoIterator<Item = impl ToString>) -> Cell {
    items(all, Item::Text)
}

fn codes(all: impl IntoIterator<Item = impl ToString>) -> Cell {
    items(all, Item::Code)
}

/// Each on one line, since a line break ends a row in Markdown.
fn items(all: impl IntoIterator<Item = impl ToString>, kind: fn(String) -> Item) -> Cell {
    let mut all = all.into_iter();
    let shown = all.by_ref().take(MAX_ITEMS);
    let mut cell =
        Vec::from_iter(shown.map(|it| kind(it.to_string().replace(char::is_control, " "))));
    let more = all.count();
    cell.extend((more > 0).then(|| Item::Text(format!("and {more} more"))));
    cell
}
