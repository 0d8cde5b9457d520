//! The run over HTTP: a request for each message, read back as events or by pulling.

use std::future::pending;

use data_encoding::BASE64;
use miette::{IntoDiagnostic, Report, Result, WrapErr, bail, ensure, miette};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::json;
use topicmesh_resource::Problem;

use super::Load;
use super::protocol::{LOG_IN, Protocol, Receiver, Sender, password};
use crate::commands::server::Location;

const HTTP_PORT: &str = "give the broker's HTTP port, as http://HOST:PORT or https://HOST:PORT, \
                         and a login in --user and TOPICMESH_PASSWORD";

/// The client keeps a connection open for each request that is under way at once.
#[derive(Clone)]
pub struct Http {
    client: Client,
    server: Url,
    user: Option<String>,
    password: Option<String>,
}

/// Waits for each answer before the next request, since nothing else keeps messages in order.
pub struct Poster {
    http: Http,
    url: Url,
    mode: &'static str,
}

pub struct Reader {
    http: Http,
    source: Source,
    /// What has come of the next line.
    input: Vec<u8>,
    /// Of the pulled messages that have not been accepted.
    receipts: Vec<String>,
}

enum Source {
    Events(Response),
    Queue(String),
}

/// A message, or an event about the stream.
#[derive(Deserialize)]
struct Line {
    payload: Option<String>,
    payload_base64: Option<String>,
    receipt: Option<String>,
    error: Option<String>,
}

impl Http {
    pub fn new(location: &Location) -> Result<Self> {
        let server = Url::parse(&location.server).ok();
        let Some(server) = server.filter(|url| {
            matches!(url.scheme(), "http" | "https") && !url.authority().contains('@')
        }) else {
            bail!(help = HTTP_PORT, "--http cannot use this --server");
        };
        let files = location.tls.files();
        let tls = match server.scheme() {
            "https" => files.load().into_diagnostic()?,
            _ => topicmesh_tls::trusting_nobody(),
        };
        ensure!(
            server.scheme() == "https" || files.is_empty(),
            help = "give the broker's HTTPS port, as https://HOST:PORT",
            "a CA or a certificate was given, but {server} does not use TLS"
        );
        let client = topicmesh_tls::http::client(tls).connect_timeout(location.connect_timeout);
        Ok(Self {
            client: client.build().into_diagnostic()?,
            server,
            user: location.user.clone(),
            password: password(),
        })
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.client.request(method, url);
        match (&self.user, &self.password) {
            (Some(user), Some(password)) => request.basic_auth(user, Some(password)),
            (None, Some(token)) => request.bearer_auth(token),
            (_, None) => request,
        }
    }
}

impl Protocol for Http {
    const NAME: &str = "HTTP";
    type Sender = Poster;
    type Receiver = Reader;

    async fn sender(&self, load: &Load, index: usize) -> Result<Poster> {
        Ok(Poster {
            http: self.clone(),
            url: match &load.queue {
                Some(name) => self.url(&["QUEUE", name]),
                None => self.url(&["TOPIC", &load.topic(index)]),
            },
            mode: if load.persistent {
                "persistent"
            } else {
                "direct"
            },
        })
    }

    async fn receiver(&self, load: &Load) -> Result<Reader> {
        let source = match &load.queue {
            Some(name) => Source::Queue(name.clone()),
            None => {
                let request = self.request(Method::GET, self.url(&["subscribe"]));
                let answer = ask(request.query(&[("filter", load.topic('*'))]));
                Source::Events(load.granted(answer).await.wrap_err("cannot subscribe")?)
            }
        };
        Ok(Reader {
            http: self.clone(),
            source,
            input: Vec::new(),
            receipts: Vec::new(),
        })
    }
}

impl Sender for Poster {
    async fn send(&mut self, payload: &[u8]) -> Result<()> {
        let request = self.http.request(Method::POST, self.url.clone());
        let request = request.header("Solace-Delivery-Mode", self.mode);
        ask(request.body(payload.to_vec())).await.map(drop)
    }

    async fn settle(&mut self, _: usize) -> Result<usize> {
        Ok(0)
    }

    async fn attend(&mut self) -> Report {
        pending().await
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}

impl Reader {
    async fn accept(&mut self) -> Result<()> {
        if !self.receipts.is_empty() {
            let request = self.http.request(Method::POST, self.http.url(&["settle"]));
            let answer = ask(request.json(&json!({ "accept": self.receipts }))).await?;
            // A connection is used again only if its answer has been read.
            answer.bytes().await.map_err(lost)?;
            self.receipts.clear();
        }
        Ok(())
    }
}

impl Receiver for Reader {
    async fn receive(&mut self, mut take: impl FnMut(&[u8]) + Send) -> Result<()> {
        self.accept().await?;
        let (bytes, prefix) = match &mut self.source {
            Source::Events(stream) => match stream.chunk().await.map_err(lost)? {
                Some(bytes) => (bytes, "data:"),
                None => bail!("the broker ended the event stream"),
            },
            Source::Queue(name) => {
                let request = self.http.request(Method::POST, self.http.url(&["pull"]));
                let query = [("queue", name.as_str()), ("max", "1000"), ("wait", "20s")];
                let answer = ask(request.query(&query)).await?;
                (answer.bytes().await.map_err(lost)?, "")
            }
        };
        self.input.extend_from_slice(&bytes);
        let Some(last) = memchr::memrchr(b'\n', &bytes) else {
            return Ok(());
        };
        let end = self.input.len() - bytes.len() + last;
        let lines = self.input[..end].split(|&byte| byte == b'\n');
        for text in lines.filter_map(|line| line.strip_prefix(prefix.as_bytes())) {
            let line: Line = serde_json::from_slice(text)
                .into_diagnostic()
                .wrap_err("cannot read a message from the broker")?;
            match (line.payload, line.payload_base64, line.error) {
                (Some(text), ..) => take(text.as_bytes()),
                (_, Some(text), _) => take(&BASE64.decode(text.as_bytes()).into_diagnostic()?),
                (.., Some(error)) => bail!("the broker ended the event stream: {error}"),
                _ => {}
            }
            self.receipts.extend(line.receipt);
        }
        self.input.drain(..=end);
        Ok(())
    }

    async fn close(mut self) -> Result<()> {
        self.accept().await
    }
}

/// Sends `request`, and returns the response unless it is a refusal.
async fn ask(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(lost)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    Err(match response.json().await {
        Ok(Problem { error }) if status == StatusCode::UNAUTHORIZED => {
            miette!(help = LOG_IN, "{error}")
        }
        Ok(Problem { error }) => miette!("the broker answered {status}: {error}"),
        Err(_) => miette!(help = HTTP_PORT, "the broker answered {status}"),
    })
}

fn lost(error: reqwest::Error) -> Report {
    miette!(
        help = "check that the broker is running, and that --server is its HTTP port",
        "no answer from the broker: {}",
        topicmesh_tls::http::cause(error)
    )
}
