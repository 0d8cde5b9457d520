use miette::IntoDiagnostic;
use reqwest::Method;
use topicmesh_resource::Resources;

use super::api::Administrator;
use super::printer::print_line;

/// Print a running broker's resources without their secrets, as TOML that `apply` takes back.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh export > queues.toml")]
pub struct Export {
    /// Print JSON, as /api/v1 takes it.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    administrator: Administrator,
}

impl Export {
    pub async fn run(self) -> miette::Result<()> {
        let api = self.administrator.api()?;
        let resources: Resources = api.ask(api.request(Method::GET, &["resources"])).await?;
        let text = match self.json {
            true => serde_json::to_string_pretty(&resources).into_diagnostic()?,
            false => toml::to_string(&resources).into_diagnostic()?,
        };
        print_line(text.trim_end())
    }
}
