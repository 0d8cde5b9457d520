//! `$ref`: every one is resolved before anything is read, and only within the document.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::document::Node;
use crate::report::Refusal;

const MAX_CHAIN: usize = 32;
const MAX_FAULTS: usize = 10;
const NOT_IN_FRAGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'~')
    .remove(b'$')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

/// Where a reference leads.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// What it names, which may be another reference.
    pub next: usize,
    pub end: usize,
}

pub(crate) fn resolve_all(root: Node<'_>) -> Result<(), Refusal> {
    let (mut open, mut faults) = (vec![root], Vec::new());
    while let Some(node) = open.pop().filter(|_| faults.len() < MAX_FAULTS) {
        if let Err(refusal) = resolve(node, &mut Vec::new()) {
            faults.extend(
                refusal
                    .0
                    .into_iter()
                    .filter(|it| !faults.contains(it))
                    .collect::<Vec<_>>(),
            );
        }
        let children = node.children().into_iter().rev();
        open.extend(children.filter(|it| holds_names(node.key()) || !is_data(it.key())));
    }
    faults.sort_by_key(|it| it.0.line);
    if faults.is_empty() {
        Ok(())
    } else {
        Err(Refusal(faults))
    }
}

/// The end of a node's references. `chain` holds those that are waiting for it.
pub(crate) fn resolve<'a>(node: Node<'a>, chain: &mut Vec<usize>) -> Result<Node<'a>, Refusal> {
    let Some((written, text)) = node.child("$ref").and_then(|it| Some((it, it.str()?))) else {
        return Ok(node);
    };
    if let Some(link) = node.link().get() {
        return Ok(node.at(link.end));
    }
    let refusal = |why: &str| written.refusal(format_args!("the reference {text:?} {why}"));
    let Some(fragment) = text.strip_prefix('#') else {
        return Err(refusal(
            "is to a URL or another file, and nothing is ever fetched or read; copy what it names into `components`, or bundle the document first",
        ));
    };
    if chain.contains(&node.id) {
        return Err(refusal(
            "is part of a cycle that never reaches a value; replace one of its references",
        ));
    } else if chain.len() == MAX_CHAIN {
        return Err(refusal(&format!(
            "is in a chain of more than {MAX_CHAIN}; refer to the value itself"
        )));
    } else if !(fragment.is_empty() || fragment.starts_with('/')) {
        return Err(refusal(
            "is not a JSON pointer; write it like \"#/components/schemas/Order\"",
        ));
    }
    chain.push(node.id);
    let mut next = node.at(0);
    for key in percent_decode_str(fragment)
        .decode_utf8_lossy()
        .split('/')
        .skip(1)
        .map(unescape)
    {
        next = match next.child(&key) {
            Some(child) => child,
            None => resolve(next, chain)?.child(&key).ok_or_else(|| {
                let reached = pointer(next.path_from(node.at(0)));
                refusal(&format!(
                    "is broken: #{reached} has no {key:?}; correct it, or add what it names"
                ))
            })?,
        };
    }
    let end = resolve(next, chain)?;
    chain.pop();
    node.link().set(Some(Link {
        next: next.id,
        end: end.id,
    }));
    Ok(end)
}

/// Whether the members of a map with this key are named by the author.
pub(crate) fn holds_names(key: &str) -> bool {
    matches!(
        key,
        "channels"
            | "operations"
            | "messages"
            | "parameters"
            | "schemas"
            | "properties"
            | "patternProperties"
            | "definitions"
            | "$defs"
            | "dependencies"
            | "dependentSchemas"
    )
}

/// Whether a `$ref` under this key is only data.
pub(crate) fn is_data(key: &str) -> bool {
    matches!(key, "const" | "default" | "enum" | "example" | "examples") || key.starts_with("x-")
}

pub(crate) fn pointer<'a>(keys: impl IntoIterator<Item = &'a str>) -> String {
    keys.into_iter()
        .flat_map(|key| ["/".into(), key.replace('~', "~0").replace('/', "~1")])
        .collect()
}

/// The text of a `$ref`.
pub(crate) fn fragment<'a>(keys: impl IntoIterator<Item = &'a str>) -> String {
    format!("#{}", utf8_percent_encode(&pointer(keys), NOT_IN_FRAGMENT))
}

pub(crate) fn unescape(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}
