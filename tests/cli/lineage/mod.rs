//! Trace context, exported spans, and `topicmesh trace`.

mod collector;
mod exporting;
mod spans;
mod trees;

use crate::site::Site;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const SPAN: &str = "00000000000000a1";
const PARENT: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-01";
const STATE: &str = "shop=7,depot=x";
const CONFIG: [&str; 2] = ["--config", "broker.toml"];
const STORES: &str = r#"
[[queue]]
name = "audit"
subscriptions = ["orders/>"]
permission = "consume"
max_messages = 2

[[cache]]
topics = ["orders/>", "stock/>"]

[[replay]]
topics = ["orders/>", "billing/>", "deliver/>"]
"#;

fn serving(file: &str) -> Site {
    let mut site = Site::new();
    site.environment.extend([
        ("OTLP_HEADERS", "x-key=open%20sesame, x-team=7"),
        ("SECRET", "correct horse"),
    ]);
    site.write("broker.toml", file);
    site.start(&CONFIG);
    site
}

impl Site {
    /// Publishes a persistent message. `options` are separated by spaces.
    #[track_caller]
    fn emit(&self, topic: &str, payload: &str, options: &str) {
        let arguments = ["pub", topic, payload, "--persistent"].into_iter();
        let arguments: Vec<_> = arguments.chain(options.split_whitespace()).collect();
        self.run(&arguments).succeeded();
    }
}

fn with_context() -> String {
    format!("--property traceparent={PARENT} --property tracestate={STATE}")
}
