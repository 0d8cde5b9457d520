use miette::{IntoDiagnostic, ensure};
use reqwest::Method;
use topicmesh_broker::TraceId;
use topicmesh_resource::{Trace as Found, TracedEvent};

use super::api::InVpn;
use super::printer::print_harmless;
use super::subscribe::warn_of_mqtt_syntax;

/// How many characters of a payload a line shows.
const SHOWN: usize = 60;
/// A longer chain is indented no further.
const DEEPEST: usize = 32;

/// Print the tree of the logged and cached events that share a trace id.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh trace 4bf92f3577b34da6a3ce929d0e0e4736
  topicmesh trace order12345 --filter 'billing/>' --json")]
pub struct Trace {
    /// A W3C trace id or `traceparent`, or a topic level such as an order's id.
    id: String,
    /// Which topics to search.
    #[arg(long, default_value = ">")]
    filter: String,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: InVpn,
}

impl Trace {
    pub async fn run(self) -> miette::Result<()> {
        self.id.parse::<TraceId>().into_diagnostic()?;
        warn_of_mqtt_syntax(&self.filter);
        let api = self.connection.api()?;
        let request = api.request(Method::GET, &["trace", &self.id]);
        let found: Found = api.ask(request.query(&[("filter", &self.filter)])).await?;
        match self.json {
            true => print_harmless(&serde_json::to_string(&found).into_diagnostic()?)?,
            false => (draw(&found.events).iter()).try_for_each(|line| print_harmless(line))?,
        }
        ensure!(
            found.complete,
            help = "narrow the search with --filter",
            "only {} of the trace's events are shown",
            found.events.len()
        );
        ensure!(
            !found.events.is_empty(),
            help = "only what a [[replay]] or a [[cache]] keeps, or is retained, can be found, \
                    and only on topics that this user may receive",
            "no event has the trace id {:?}",
            self.id
        );
        Ok(())
    }
}

/// Works from the last line, since a branch's shape depends on what follows it.
fn draw(events: &[TracedEvent]) -> Vec<String> {
    let (mut lines, mut goes_on) = (Vec::new(), Vec::new());
    for event in events.iter().rev() {
        let depth = (event.depth as usize).min(DEEPEST);
        goes_on.resize(depth, false);
        let mut line = String::new();
        if let Some((has_sibling, above)) = goes_on.split_last_mut() {
            line.extend(above.iter().map(|&it| if it { "│  " } else { "   " }));
            line += if *has_sibling { "├─ " } else { "└─ " };
            *has_sibling = true;
        }
        lines.push(line + &describe(event, &events[0]));
    }
    lines.reverse();
    lines
}

fn describe(event: &TracedEvent, first: &TracedEvent) -> String {
    let (message, size) = (&event.message, event.size);
    let time = match message.stored_at.duration_since(first.message.stored_at) {
        Ok(after) if event.depth > 0 => format!("+{}", humantime::format_duration(after)),
        _ => humantime::format_rfc3339_millis(message.stored_at).to_string(),
    };
    let span = event.span_id.as_ref().map(|id| format!("  span {id}"));
    let payload = match str::from_utf8(&message.payload) {
        Ok(text) if text.chars().count() <= SHOWN => in_one_line(text),
        Ok(text) => format!("{}… ({size} bytes)", in_one_line(text)),
        Err(_) => format!("({size} bytes)"),
    };
    let (topic, span) = (&message.topic, span.unwrap_or_default());
    format!("{topic}  {time}{span}  {payload}")
}

/// A line break in a payload could pass for another event.
fn in_one_line(text: &str) -> String {
    let shown: String = text.chars().take(SHOWN).collect();
    shown.replace('\n', "\\n").replace('\r', "\\r")
}
