//! Documents in, documents out, and documents that are refused.

mod exports;
mod imports;
mod refusals;

use topicmesh_asyncapi::{Import, import};

const BILLING: &str = include_str!("billing.yaml");

fn imported(text: &str) -> Import {
    import(text.as_bytes()).unwrap_or_else(|why| panic!("{why}"))
}

fn report(import: &Import) -> String {
    import
        .notes
        .iter()
        .map(|it| format!("{}\n", it.show(usize::MAX)))
        .collect()
}

/// A document of AsyncAPI 3 whose one message has this payload.
fn with_payload(payload: &str, schemas: &str) -> String {
    format!(
        "asyncapi: 3.0.0\nchannels:\n  a:\n    address: a/b\n    messages:\n      m:\n        payload: {payload}\ncomponents:\n  schemas:\n{schemas}"
    )
}
