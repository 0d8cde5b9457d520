use miette::IntoDiagnostic;
use reqwest::Method;
use serde::Serialize;
use topicmesh_resource::{Explanation, Receiver, ReceiverKind};

use super::api::InVpn;
use super::printer::print_line;

/// Say whether a publish would be allowed, and who would receive it. Nothing is sent.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh explain orders/beer/placed --as shop
  topicmesh explain fromVehicle/vin7/speed --as vin7 --group vehicles --vpn fleet")]
pub struct Explain {
    #[command(flatten)]
    question: Question,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    administrator: InVpn,
}

#[derive(clap::Args, Serialize)]
struct Question {
    /// The topic, or '#P2P/QUE/NAME' for a queue.
    topic: String,
    /// Who would publish [default: whoever runs this command]
    #[arg(long = "as", value_name = "USER")]
    #[serde(rename = "user")]
    publisher: Option<String>,
    /// The group that lets that user in, if it is not declared itself.
    #[arg(long, value_name = "NAME", requires = "publisher")]
    group: Option<String>,
    /// The client id that it would have.
    #[arg(long, value_name = "ID", requires = "publisher")]
    client_id: Option<String>,
}

impl Explain {
    pub async fn run(self) -> miette::Result<()> {
        let api = self.administrator.api()?;
        let request = api.request(Method::GET, &["explain"]).query(&self.question);
        let explanation: Explanation = api.ask(request).await?;
        if self.json {
            return print_line(serde_json::to_string(&explanation).into_diagnostic()?);
        }
        let Explanation {
            vpn,
            allowed,
            rule,
            receivers,
            omitted,
        } = explanation;
        let verdict = if allowed { "allowed" } else { "refused" };
        print_line(format_args!("{verdict} in VPN {vpn}: {rule}"))?;
        print_line(match (receivers.is_empty(), allowed) {
            (true, _) => "no subscription matches it",
            (false, true) => "it matches:",
            (false, false) => "if it were allowed, it would match:",
        })?;
        receivers.iter().map(describe).try_for_each(print_line)?;
        match omitted {
            0 => Ok(()),
            _ => print_line(format_args!("  and {omitted} more")),
        }
    }
}

fn describe(receiver: &Receiver) -> String {
    let Receiver {
        kind,
        name,
        user,
        subscription,
        managed,
        withheld,
    } = receiver;
    let kind = match kind {
        ReceiverKind::Queue => "queue",
        ReceiverKind::Share => "one member of share",
        ReceiverKind::Session => "stored session",
        ReceiverKind::Client => "client",
    };
    let user = user.as_ref().map(|user| format!(" of user {user:?}"));
    let withheld = withheld
        .as_ref()
        .map(|why| format!(", but is withheld: {why}"));
    let (user, withheld) = (user.unwrap_or_default(), withheld.unwrap_or_default());
    let managed = if *managed {
        "the managed subscription "
    } else {
        ""
    };
    format!("  {kind} {name:?}{user}, through {managed}{subscription}{withheld}")
}
