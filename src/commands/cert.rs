use std::path::{self, Path, PathBuf};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use miette::{IntoDiagnostic, Report, miette};
use topicmesh_resource::MemberName;
use topicmesh_tls::authority::{Authority, AuthorityError, Subject, Usage};
use topicmesh_tls::{Identity, member_host};

use super::printer::print_line;

/// Make a CA for development, and certificates signed by it.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  topicmesh cert ca\n  topicmesh cert server broker.example.com\n  topicmesh cert client vin4321 --unit vehicle"
)]
pub struct Cert {
    /// Where the CA and its certificates are kept.
    #[arg(long, global = true, value_name = "DIR", default_value = "tls")]
    dir: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make the CA: ca.pem, ca.key and an empty crl.pem.
    #[command(after_help = "Example:\n  topicmesh cert ca --dir tls")]
    Ca {
        /// How long it lasts.
        #[arg(long, value_name = "TIME", default_value = "10years", value_parser = humantime::parse_duration)]
        valid_for: Duration,
    },
    /// Make a broker's certificate: server.pem and server.key.
    #[command(after_help = "Example:\n  topicmesh cert server broker.example.com 10.0.0.7")]
    Server {
        /// Every host name and IP address by which clients reach the broker.
        #[arg(value_name = "HOST", default_values = ["localhost", "127.0.0.1", "::1"])]
        hosts: Vec<String>,
        #[command(flatten)]
        details: Details,
    },
    /// Make a client's certificate: NAME.pem and NAME.key.
    #[command(
        after_help = "Example:\n  topicmesh cert client vin4321 --unit vehicle --valid-for 90d"
    )]
    Client {
        /// Its common name.
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: String,
        /// An alternative name: a host, an IP address, an email address or a URI. May be repeated.
        #[arg(long, value_name = "NAME")]
        san: Vec<String>,
        #[command(flatten)]
        details: Details,
    },
    /// Make the certificate of a cluster's member: NAME.pem and NAME.key.
    #[command(after_help = "Example:\n  topicmesh cert member a")]
    Member {
        /// The `member` of its `[cluster]` table.
        name: MemberName,
        #[command(flatten)]
        details: Details,
    },
    /// Add a certificate to crl.pem.
    #[command(after_help = "Example:\n  topicmesh cert revoke tls/vin4321.pem")]
    Revoke {
        /// The certificate's PEM file.
        file: PathBuf,
    },
}

#[derive(clap::Args)]
struct Details {
    /// Its organisational unit.
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    unit: Option<String>,
    /// How long it lasts.
    #[arg(long, value_name = "TIME", default_value = "1year", value_parser = humantime::parse_duration)]
    valid_for: Duration,
    /// Name the files STEM.pem and STEM.key.
    #[arg(long, value_name = "STEM")]
    out: Option<String>,
}

impl Cert {
    pub fn run(self) -> miette::Result<()> {
        // What is printed then holds wherever the configuration file is.
        let authority = Authority::at(path::absolute(&self.dir).into_diagnostic()?);
        let (ca, crl) = (quoted(&authority.certificate()), quoted(&authority.crl()));
        let advice = match self.action {
            Action::Ca { valid_for } => authority.create(valid_for).map(|()| {
                format!(
                    "made {ca}; next, run `topicmesh cert server` and `topicmesh cert client NAME`"
                )
            }),
            Action::Server { hosts, details } => {
                let issued = details.issue(&authority, Usage::Server, hosts[0].clone(), hosts);
                issued.map(|Identity { certificate, key }| {
                    let (certificate, key) = (quoted(&certificate), quoted(&key));
                    format!(
                        "[listen]\nmqtts = \"127.0.0.1:8883\"\nhttps = \"127.0.0.1:8443\"\n\n\
                         [tls]\ncertificate = {certificate}\nkey = {key}\n\
                         # To ask clients for certificates:\n# client_ca = {ca}\n# crl = {crl}"
                    )
                })
            }
            Action::Client { name, san, details } => {
                let issued = details.issue(&authority, Usage::Client, name, san);
                issued.map(|Identity { certificate, key }| {
                    let (certificate, key) = (quoted(&certificate), quoted(&key));
                    format!(
                        "export TOPICMESH_CA={ca} TOPICMESH_CERT={certificate} TOPICMESH_KEY={key}"
                    )
                })
            }
            Action::Member { name, details } => {
                let hosts = vec![member_host(&name)];
                let issued = details.issue(&authority, Usage::Member, name.to_string(), hosts);
                issued.map(|Identity { certificate, key }| {
        let (certificate, key) = (quoted(&certificate), quoted(&key));
        format!("[cluster]\nmember = \"{name}\"\ncertificate = {certificate}\nkey = {key}\nca = {ca}")
    })
            }
            Action::Revoke { file } => authority.revoke(&file).map(|()| {
                format!("revoked; a broker with `crl = {crl}` refuses its new connections")
            }),
        };
        print_line(format_args!("{}", advice.map_err(explain)?))
    }
}

impl Details {
    fn issue(
        self,
        authority: &Authority,
        usage: Usage,
        name: String,
        alternative_names: Vec<String>,
    ) -> Result<Identity, AuthorityError> {
        let stem = self.out.unwrap_or_else(|| match usage {
            Usage::Server => "server".into(),
            Usage::Client | Usage::Member => name.clone(),
        });
        let (unit, valid_for) = (self.unit, self.valid_for);
        // A common name is a login, if clients have the same CA.
        let name = if matches!(usage, Usage::Member) {
            format!("member {name}")
        } else {
            name
        };
        authority.issue(
            &stem,
            &Subject {
                usage,
                name,
                unit,
                alternative_names,
                valid_for,
            },
        )
    }
}

fn quoted(path: &Path) -> String {
    toml::Value::from(path.display().to_string()).to_string()
}

fn explain(error: AuthorityError) -> Report {
    let help = match error {
        AuthorityError::Exists(_) => {
            "remove it, or choose another --dir or, for a certificate, --out"
        }
        AuthorityError::Missing(_) => "make one with `topicmesh cert ca`, or name its --dir",
        AuthorityError::FileName(_) => "name the files with --out, and their directory with --dir",
        AuthorityError::Validity => "give a shorter --valid-for",
        _ => return miette!("{error}"),
    };
    miette!(help = help, "{error}")
}
