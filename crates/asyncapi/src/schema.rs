//! JSON Schemas out of a document, with all that they refer to, and into one.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::document::Node;
use crate::names::{Names, identifier};
use crate::references::{fragment, holds_names, is_data, resolve};
use crate::report::Refusal;
use crate::syntax::MAX_DEPTH;

/// AsyncAPI's schemas are of this draft, while a catalog's are of the newest unless they say.
pub(crate) const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
/// How many parts of a document one schema may refer to.
const MAX_TARGETS: usize = 1000;
/// How many schemas may apply to one value. References can double that at each step.
const MAX_APPLIED: usize = 10_000;

/// One schema that accepts what any of these do, and refers to nothing outside itself.
pub(crate) fn extract(schemas: &[Node<'_>]) -> Result<Value, Refusal> {
    let root = if let [only] = schemas {
        Some(*only)
    } else {
        None
    };
    let own = root.map(|it| it.members("definitions")).unwrap_or_default();
    let mut bundle = Bundle {
        root,
        names: own.iter().map(|it| it.key()).collect(),
        targets: HashMap::new(),
        wanted: Vec::new(),
        applied: HashMap::new(),
    };
    let mut schema = match root {
        Some(root) => bundle.copy(root, false)?,
        None => {
            let choice = |&it| Ok(json!({"$ref": bundle.refer(it)?}));
            json!({"anyOf": schemas.iter().map(choice).collect::<Result<Value, Refusal>>()?})
        }
    };
    while let Some((name, node)) = bundle.wanted.pop() {
        if !matches!(schema["definitions"], Value::Null | Value::Object(_)) || !schema.is_object() {
            return Err(schemas[0].refusal("a schema and its `definitions` must be maps"));
        }
        schema["definitions"][name] = bundle.copy(node, false)?;
    }
    Ok(schema)
}

/// A schema as it is written at `home` in a document, unless its readers would misread it there.
pub(crate) fn embed(mut schema: Value, home: &str) -> Option<Value> {
    let is_draft_4 = schema["$schema"]
        .as_str()
        .is_some_and(|it| it.contains("draft-04"));
    (schema.is_object() && !is_draft_4 && rehome(&mut schema, home, Role::Schema, 0))
        .then_some(schema)
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Schema,
    Names,
    Data,
}

fn rehome(value: &mut Value, home: &str, role: Role, depth: usize) -> bool {
    let member = |(key, value): (&String, &mut Value)| match (role, key.as_str(), value) {
        (Role::Schema, "$ref", Value::String(text)) if text == "#" || text.starts_with("#/") => {
            text.replace_range(..1, home);
            true
        }
        (_, "$ref", _) => false,
        (Role::Schema, "$id" | "$schema", _) => depth == 0,
        (
            Role::Schema,
            "$dynamicRef" | "$recursiveRef" | "prefixItems" | "externalDocs" | "schema"
            | "schemaFormat",
            _,
        ) => false,
        (Role::Schema, "discriminator", value) => value.is_string(),
        (_, key, value) => {
            let role = match role {
                Role::Schema if is_data(key) => Role::Data,
                Role::Schema if holds_names(key) => Role::Names,
                Role::Data => Role::Data,
                _ => Role::Schema,
            };
            rehome(value, home, role, depth + 1)
        }
    };
    // Its home is itself a few levels down.
    depth + 8 < MAX_DEPTH
        && match value {
            Value::Object(map) => map.iter_mut().all(member),
            Value::Array(items) => items.iter_mut().all(|it| rehome(it, home, role, depth + 1)),
            _ => true,
        }
}

/// Each part is copied once however often it is referred to, so recursion costs nothing.
struct Bundle<'a> {
    root: Option<Node<'a>>,
    names: Names,
    targets: HashMap<usize, String>,
    wanted: Vec<(String, Node<'a>)>,
    /// How many schemas each applies to a value, or `None` while that is being counted.
    applied: HashMap<usize, Option<usize>>,
}

impl<'a> Bundle<'a> {
    fn copy(&mut self, node: Node<'a>, are_names: bool) -> Result<Value, Refusal> {
        let children = node.children();
        if children.is_empty() {
            node.take();
            return node.json(false);
        }
        node.visit()?;
        if node.is_list() {
            return children
                .into_iter()
                .map(|it| self.copy(it, false))
                .collect();
        }
        let mut map = Map::new();
        for child in children {
            let value = match child.key() {
                _ if are_names => self.copy(child, false)?,
                // Within another schema these would change what its references mean.
                "$id" | "$schema" if self.root.is_none_or(|it| it.id != node.id) => continue,
                "$ref" if child.str().is_some() => {
                    resolve(node, &mut Vec::new())?;
                    child.take();
                    self.count_applied(node, 0)?;
                    self.refer(node.link().get().map_or(node, |it| node.at(it.next)))?
                        .into()
                }
                key if is_data(key) => {
                    child.take();
                    child.json(false)?
                }
                key => self.copy(child, holds_names(key))?,
            };
            map.insert(child.key().into(), value);
        }
        Ok(map.into())
    }

    fn refer(&mut self, target: Node<'a>) -> Result<String, Refusal> {
        if let Some(known) = self.targets.get(&target.id) {
            target.spend(known.len());
            return Ok(known.clone());
        } else if self.targets.len() == MAX_TARGETS {
            return Err(target.refusal(format_args!(
                "one payload refers to more than {MAX_TARGETS} schemas; simplify it"
            )));
        }
        let text = match self
            .root
            .filter(|root| target.ancestry().any(|it| it.id == root.id))
        {
            Some(root) => fragment(target.path_from(root)),
            None => {
                let name = self.names.claim(&identifier(target.key()));
                self.wanted.push((name.clone(), target));
                fragment(["definitions", &name])
            }
        };
        self.targets.insert(target.id, text.clone());
        Ok(text)
    }

    /// Refuses a schema that would keep a broker busy for ever with one payload.
    fn count_applied(&mut self, node: Node<'a>, depth: usize) -> Result<usize, Refusal> {
        match self.applied.get(&node.id) {
            Some(&Some(count)) => return Ok(count),
            Some(None) => return Err(node.refusal("this schema is defined by itself in a cycle; recursion must pass through `properties` or `items`")),
            None => self.applied.insert(node.id, None),
        };
        let lists = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter_map(|key| node.child(key))
            .flat_map(Node::children);
        let single = ["not", "if", "then", "else"]
            .into_iter()
            .filter_map(|key| node.child(key));
        let mut count = 1;
        for inner in lists
            .chain(single)
            .chain(node.link().get().map(|it| node.at(it.next)))
        {
            count += if depth < 2 * MAX_DEPTH {
                self.count_applied(inner, depth + 1)?
            } else {
                MAX_APPLIED
            };
            if count > MAX_APPLIED {
                return Err(node.refusal(format_args!(
                    "this schema's references expand to more than {MAX_APPLIED} schemas for one value, or nest too deep; simplify it"
                )));
            }
        }
        self.applied.insert(node.id, Some(count));
        Ok(count)
    }
}
