//! How administrative commands reach `/api/v1`, and what they say when it goes wrong.

use std::env;
use std::fs;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Report, WrapErr, bail, ensure, miette};
use reqwest::header::{CONNECTION, RETRY_AFTER};
use reqwest::{Client, Method, Request, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use topicmesh_http::AdminToken;
use topicmesh_resource::Problem;
use topicmesh_tls::http;

use super::server::{Location, Server, TLS_OPTIONS};
use crate::config::DEFAULT_DATA_DIR;

const HTTP_PORT: &str = "give the broker's HTTP port, as http://HOST:PORT or \
    https://HOST:PORT, with --server or TOPICMESH_SERVER";
/// How long one of several members has at first to show that it is alive.
const HEAD_START: Duration = Duration::from_secs(1);
/// The wait before going round the members again.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Administrator {
    #[command(flatten)]
    location: Location,
    /// Where a broker on this machine keeps its admin token. TOPICMESH_TOKEN overrides it
    /// [default: ./topicmesh-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

/// An administrator who is speaking of one VPN.
#[derive(clap::Args)]
pub struct InVpn {
    /// The VPN [default: the user's own]
    #[arg(long, value_name = "NAME")]
    vpn: Option<String>,
    #[command(flatten)]
    administrator: Administrator,
}

pub struct Api {
    vpn: Option<String>,
    members: Vec<Member>,
    /// Which of them answered last.
    current: AtomicUsize,
    connect_timeout: Duration,
}

struct Member {
    client: Client,
    server: Url,
    secret: Option<Secret>,
}

/// Why a member did not act on a request, which may therefore go to another.
enum Miss {
    Absent(String),
    Unready(String),
    /// Each member has an admin token of its own.
    Token(Report),
}

enum Secret {
    Password(String, String),
    Token(String),
}

impl Administrator {
    pub fn api(&self) -> miette::Result<Api> {
        let list = &self.location.server;
        ensure!(
            !list.contains('@'),
            help = "a login goes in --user and TOPICMESH_PASSWORD",
            "cannot administer a broker at an address that holds a login"
        );
        let members = list.split(',').map(|text| self.member(text.trim()));
        Ok(Api {
            vpn: None,
            members: members.collect::<miette::Result<_>>()?,
            current: AtomicUsize::new(0),
            connect_timeout: self.location.connect_timeout,
        })
    }

    fn member(&self, text: &str) -> miette::Result<Member> {
        let server = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let server = server
            .ok_or_else(|| miette!(help = HTTP_PORT, "cannot administer a broker at {text:?}"))?;
        let files = self.location.tls.files();
        let tls = match server.scheme() {
            "https" => files.load().into_diagnostic()?,
            _ if files.is_empty() => topicmesh_tls::trusting_nobody(),
            _ => bail!(
                help = "give the broker's HTTPS port with --server or TOPICMESH_SERVER",
                "a CA or a certificate was given, but {text:?} does not use TLS"
            ),
        };
        let client = http::client(tls).connect_timeout(self.location.connect_timeout);
        Ok(Member {
            client: client.build().into_diagnostic()?,
            secret: self.secret(&server)?,
            server,
        })
    }

    /// Whoever names another identity is not made an administrator by the token file.
    fn secret(&self, server: &Url) -> miette::Result<Option<Secret>> {
        let variable = |name| env::var(name).ok().filter(|it| !it.is_empty());
        let (password, token) = (variable("TOPICMESH_PASSWORD"), variable("TOPICMESH_TOKEN"));
        let has_certificate = self.location.tls.files().identity.is_some();
        Ok(match (self.location.user.clone(), password, token) {
            (Some(user), Some(password), _) => Some(Secret::Password(user, password)),
            (Some(user), None, _) if !has_certificate => bail!(
                help = "set TOPICMESH_PASSWORD, or leave out --user and TOPICMESH_USER",
                "there is no password for the user {user}"
            ),
            (Some(_), None, _) => None,
            (None, _, Some(token)) | (None, Some(token), None) => Some(Secret::Token(token)),
            _ if has_certificate && self.data_dir.is_none() => None,
            _ => self.local_token(server)?.map(Secret::Token),
        })
    }

    /// The token of a broker on this machine, which is for no other machine to see.
    fn local_token(&self, server: &Url) -> miette::Result<Option<String>> {
        if !is_loopback(server) {
            return Ok(None);
        }
        let directory = self.data_dir.as_deref();
        let path = AdminToken::path(directory.unwrap_or(Path::new(DEFAULT_DATA_DIR)));
        match fs::read_to_string(&path) {
            Ok(token) => Ok(Some(token)),
            // An open broker needs none, and a closed one will say so.
            Err(error)
                if directory.is_none()
                    && matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::PermissionDenied
                    ) =>
            {
                Ok(None)
            }
            Err(error) => Err(miette!(
                help = "give the broker's own --data-dir, and run as the user that it runs as",
                "cannot read the admin token {}: {error}",
                path.display()
            )),
        }
    }
}

impl From<Administrator> for Server {
    fn from(administrator: Administrator) -> Self {
        administrator.location.into()
    }
}

impl InVpn {
    /// For a command that may turn out to need a messaging client, whose user selects the VPN.
    pub fn into_server(self) -> miette::Result<Server> {
        ensure!(
            self.vpn.is_none(),
            help = "log in as a user of that VPN",
            "--vpn needs --into"
        );
        Ok(self.administrator.location.into())
    }

    pub fn api(&self) -> miette::Result<Api> {
        Ok(Api {
            vpn: self.vpn.clone(),
            ..self.administrator.api()?
        })
    }
}

fn is_loopback(server: &Url) -> bool {
    let host = server.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

impl Api {
    /// Each of `path` is one segment after `/api/v1`, whatever characters it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request_at_root(method, &[&["api", "v1"], path].concat())
    }

    /// Like [`request`](Self::request), for a path outside the API.
    pub fn request_at_root(&self, method: Method, path: &[&str]) -> RequestBuilder {
        // `send` gives it a member's address and secret.
        let root = Url::parse("http://member.invalid").expect("it is a URL");
        let request = self.members[0].client.request(method, below(&root, path));
        request.query(&[("vpn", &self.vpn)])
    }

    /// Sends `request` and reads its answer as JSON.
    pub async fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> miette::Result<T> {
        let answer = self.send(request).await?.json().await;
        let server = &self.members[self.current.load(Relaxed)].server;
        let unreadable = || format!("cannot read the answer from {server}");
        answer.into_diagnostic().wrap_err_with(unreadable)
    }

    /// Sends `request`, and returns the response unless it is a refusal.
    ///
    /// It goes round the members until the connect timeout, while none can have acted on it.
    pub async fn send(&self, request: RequestBuilder) -> miette::Result<Response> {
        let request = request.build().into_diagnostic()?;
        let (began, first, count) = (
            Instant::now(),
            self.current.load(Relaxed),
            self.members.len(),
        );
        let left = || self.connect_timeout.saturating_sub(began.elapsed());
        let mut patience = HEAD_START.min(self.connect_timeout / count as u32);
        loop {
            let (mut causes, mut refusal, mut is_unready) = (Vec::new(), None, false);
            for index in (first..count).chain(0..first) {
                let member = &self.members[index];
                let cause = match member
                    .offer(&request, (count > 1).then_some(patience))
                    .await?
                {
                    Ok(response) => {
                        self.current.store(index, Relaxed);
                        return Ok(response);
                    }
                    Err(Miss::Absent(cause)) => cause,
                    Err(Miss::Unready(cause)) => {
                        is_unready = true;
                        cause
                    }
                    Err(Miss::Token(report)) => refusal.insert(report).to_string(),
                };
                causes.push(format!("{}: {cause}", member.server));
            }
            if let Some(refusal) = refusal.filter(|_| !is_unready) {
                return Err(refusal);
            }
            if left() <= PAUSE || count == 1 && !is_unready {
                let help = match is_unready {
                    true => {
                        "check that most members are running, or raise --connect-timeout".into()
                    }
                    false => format!("start a broker with `topicmesh serve`, or {HTTP_PORT}"),
                };
                bail!(help = help, "no answer from {}", causes.join("; nor from "));
            }
            tokio::time::sleep(PAUSE).await;
            // A member may be only slow.
            patience = (patience + PAUSE).min(HEAD_START.max(left()));
        }
    }
}

fn below(root: &Url, path: &[&str]) -> Url {
    let mut url = root.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

impl Member {
    /// A request that met silence could not be sent elsewhere. So with `patience`, the member must
    /// first answer a harmless one within that time.
    async fn offer(
        &self,
        request: &Request,
        patience: Option<Duration>,
    ) -> miette::Result<Result<Response, Miss>> {
        if let Some(patience) = patience {
            let probe = self.client.get(below(&self.server, &["healthz"]));
            let probe = probe.header(CONNECTION, "close").timeout(patience);
            if let Err(error) = probe.send().await {
                return Ok(Err(Miss::Absent(unsent(error)?)));
            }
        }
        let response = match self.addressed(request).send().await {
            Ok(response) => response,
            Err(error) if error.is_connect() || request.method().is_safe() => {
                return Ok(Err(Miss::Absent(unsent(error)?)));
            }
            Err(error) => {
                let help = "check whether it acted before you repeat this, and that --server is the broker's HTTP port";
                bail!(
                    help = help,
                    "no answer from {}: {}",
                    self.server,
                    unsent(error)?
                )
            }
        };
        let status = response.status();
        if status.is_success() {
            return Ok(Ok(response));
        }
        let is_unready = status == StatusCode::SERVICE_UNAVAILABLE
            && response.headers().contains_key(RETRY_AFTER);
        Err(match response.json().await {
            Ok(Problem { error }) if is_unready => return Ok(Err(Miss::Unready(error))),
            Err(_) if is_unready => return Ok(Err(Miss::Unready(status.to_string()))),
            Ok(Problem { error }) if status == StatusCode::UNAUTHORIZED => {
                let refusal = miette!(help = self.how_to_log_in(), "{error}");
                match self.secret {
                    Some(Secret::Password(..)) => refusal,
                    _ => return Ok(Err(Miss::Token(refusal))),
                }
            }
            Ok(Problem { error }) => miette!("{error}"),
            Err(_) => miette!(help = HTTP_PORT, "{} answered {status}", self.server),
        })
    }

    fn addressed(&self, request: &Request) -> RequestBuilder {
        let mut request = request.try_clone().expect("no command streams a body");
        let (mut url, asked) = (self.server.clone(), request.url());
        let root = self.server.path().trim_end_matches('/');
        url.set_path(&format!("{root}{}", asked.path()));
        url.set_query(asked.query());
        *request.url_mut() = url;
        let request = RequestBuilder::from_parts(self.client.clone(), request);
        match &self.secret {
            Some(Secret::Password(user, password)) => request.basic_auth(user, Some(password)),
            Some(Secret::Token(token)) => request.bearer_auth(token.trim()),
            None => request,
        }
    }

    fn how_to_log_in(&self) -> &'static str {
        match is_loopback(&self.server) {
            _ if matches!(self.secret, Some(Secret::Password(..))) => {
                "check --user and TOPICMESH_PASSWORD"
            }
            true => {
                "log in with --user and TOPICMESH_PASSWORD, or run as the broker's user and give \
                 its data directory with --data-dir, or set TOPICMESH_TOKEN to what its \
                 admin-token file holds"
            }
            false => {
                "log in with --user and TOPICMESH_PASSWORD, or set TOPICMESH_TOKEN to what the \
                 broker's admin-token file holds; --data-dir is used only for a broker on loopback"
            }
        }
    }
}

/// The cause of a failure, or an error if no member would fare better.
fn unsent(error: reqwest::Error) -> miette::Result<String> {
    ensure!(
        !error.is_builder(),
        help = "TOPICMESH_TOKEN, or the admin-token file, must hold one line of text",
        "the admin token cannot be sent in a header"
    );
    match topicmesh_tls::explain(&error) {
        Some(cause) => bail!(help = TLS_OPTIONS, "TLS failed: {cause}"),
        None => Ok(http::cause(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_file_is_for_loopback_only() {
        let data = tempfile::tempdir().unwrap();
        AdminToken::load_or_create(data.path()).unwrap();
        for (server, is_sent) in [
            ("http://127.0.0.1:8080", true),
            ("http://LOCALHOST", true),
            ("http://[::1]:8080", true),
            ("http://192.0.2.1:8080", false),
            ("http://localhost.example", false),
            ("http://127.0.0.1.example", false),
        ] {
            let administrator = Administrator {
                location: Location {
                    server: server.into(),
                    connect_timeout: Duration::ZERO,
                    user: None,
                    tls: Default::default(),
                },
                data_dir: Some(data.path().into()),
            };
            let token = administrator.local_token(&server.parse().unwrap());
            assert_eq!(token.unwrap().is_some(), is_sent, "{server}");
        }
    }
}
