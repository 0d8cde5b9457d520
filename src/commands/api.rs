//! How administrative commands reach `/api/v1`, and what they say when it goes wrong.

use std::env;
use std::fs;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Report, WrapErr, bail, ensure, miette};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use topicmesh_http::AdminToken;
use topicmesh_resource::Problem;
use topicmesh_tls::http;

use super::server::{Location, Server, TLS_OPTIONS};
use crate::config::DEFAULT_DATA_DIR;

const HTTP_PORT: &str = "give the broker's HTTP port, as http://HOST:PORT or \
    https://HOST:PORT, with --server or TOPICMESH_SERVER";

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
    client: Client,
    server: Url,
    secret: Option<Secret>,
}

enum Secret {
    Password(String, String),
    Token(String),
}

impl Administrator {
    pub fn api(&self) -> miette::Result<Api> {
        let text = &self.location.server;
        ensure!(
            !text.contains('@'),
            help = "a login goes in --user and TOPICMESH_PASSWORD",
            "cannot administer a broker at an address that holds a login"
        );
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
        Ok(Api {
            vpn: None,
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
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = self
            .client
            .request(method, url)
            .query(&[("vpn", &self.vpn)]);
        match &self.secret {
            Some(Secret::Password(user, password)) => request.basic_auth(user, Some(password)),
            Some(Secret::Token(token)) => request.bearer_auth(token.trim()),
            None => request,
        }
    }

    /// Sends `request` and reads its answer as JSON.
    pub async fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> miette::Result<T> {
        let answer = self.send(request).await?.json().await;
        let unreadable = || format!("cannot read the answer from {}", self.server);
        answer.into_diagnostic().wrap_err_with(unreadable)
    }

    /// Sends `request`, and returns the response unless it is a refusal.
    pub async fn send(&self, request: RequestBuilder) -> miette::Result<Response> {
        let response = request.send().await.map_err(|error| self.unsent(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match response.json().await {
            Ok(Problem { error }) if status == StatusCode::UNAUTHORIZED => {
                miette!(help = self.how_to_log_in(), "{error}")
            }
            Ok(Problem { error }) => miette!("{error}"),
            Err(_) => miette!(help = HTTP_PORT, "{} answered {status}", self.server),
        })
    }

    fn unsent(&self, error: reqwest::Error) -> Report {
        if error.is_builder() {
            return miette!(
                help = "TOPICMESH_TOKEN, or the admin-token file, must hold one line of text",
                "the admin token cannot be sent in a header"
            );
        }
        if let Some(cause) = topicmesh_tls::explain(&error) {
            return miette!(help = TLS_OPTIONS, "TLS failed: {cause}");
        }
        let cause = http::cause(error);
        let help = format!("start a broker with `topicmesh serve`, or {HTTP_PORT}");
        miette!(help = help, "no answer from {}: {cause}", self.server)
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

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
