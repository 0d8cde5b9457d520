use std::path::PathBuf;

use miette::IntoDiagnostic;
use reqwest::Method;
use topicmesh_resource::{ClusterStatus, MemberAddress, MemberName, MemberStatus, NewMember};

use super::api::Administrator;
use super::printer::{print_harmless, print_line};

/// Look at a cluster, and change its members.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  topicmesh cluster status")]
pub enum Cluster {
    /// List the members, with their roles and what is wrong with any.
    #[command(after_help = "Example:\n  topicmesh cluster status --server http://10.0.0.7:8080")]
    Status(Asking),
    /// Add a member that is running with an empty data directory. It votes once it has caught up.
    #[command(after_help = "Example:\n  topicmesh cluster add d 10.0.0.10:7001")]
    Add {
        /// The `member` of its `[cluster]` table.
        name: MemberName,
        /// Where the others reach it, as HOST:PORT.
        address: MemberAddress,
        #[command(flatten)]
        asking: Asking,
    },
    /// Remove a member, unless the rest would be without a majority.
    #[command(after_help = "Example:\n  topicmesh cluster remove c")]
    Remove {
        /// Its name.
        name: MemberName,
        #[command(flatten)]
        asking: Asking,
    },
    /// After most members are lost for good, make a stopped survivor's store a single node's.
    ///
    /// What only the lost members had is gone. A new cluster can form from this store.
    #[command(after_help = "Example:\n  topicmesh cluster recover --data-dir /var/lib/topicmesh")]
    Recover {
        /// The survivor's data directory.
        #[arg(long, value_name = "DIR")]
        data_dir: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Asking {
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    administrator: Administrator,
}

impl Cluster {
    pub async fn run(self) -> miette::Result<()> {
        match self {
            Self::Status(asking) => asking.ask(Method::GET, &["cluster"], None).await,
            Self::Add {
                name,
                address,
                asking,
            } => {
                asking
                    .ask(
                        Method::POST,
                        &["cluster", "members"],
                        Some(NewMember { name, address }),
                    )
                    .await
            }
            Self::Remove { name, asking } => {
                asking
                    .ask(Method::DELETE, &["cluster", "members", &name], None)
                    .await
            }
            Self::Recover { data_dir } => {
                print_line(topicmesh_replica::detach(&data_dir).into_diagnostic()?)?;
                print_line(
                    "It is now a single node's. Start it alone, or with members whose data directories are empty.",
                )
            }
        }
    }
}

impl Asking {
    /// Every answer is the cluster as it then stands.
    async fn ask(
        self,
        method: Method,
        path: &[&str],
        body: Option<NewMember>,
    ) -> miette::Result<()> {
        let api = self.administrator.api()?;
        let request = body
            .iter()
            .fold(api.request(method, path), |request, body| {
                request.json(body)
            });
        let status: ClusterStatus = api.ask(request).await?;
        if self.json {
            return print_line(serde_json::to_string(&status).into_diagnostic()?);
        }
        let headings = ["NAME", "ADDRESS", "ROLE", "LAG", "PROBLEM"].map(String::from);
        let rows = Vec::from_iter(
            [headings]
                .into_iter()
                .chain(status.members.into_iter().map(row)),
        );
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        rows.iter().try_for_each(|row| {
            let cells = row
                .iter()
                .enumerate()
                .map(|(at, cell)| format!("{cell:0$}  ", width(at)));
            print_harmless(cells.collect::<String>().trim_end())
        })
    }
}

fn row(
    MemberStatus {
        name,
        address,
        role,
        lag,
        problem,
    }: MemberStatus,
) -> [String; 5] {
    [
        name,
        address,
        role.to_string(),
        lag.to_string(),
        problem.unwrap_or_default(),
    ]
}
