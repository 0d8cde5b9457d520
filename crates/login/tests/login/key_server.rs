//! An HTTP server on loopback that gives whatever answer it is told to.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::watch;
use topicmesh_credential::testing::SigningKey;
use url::Url;

pub struct KeyServer {
    pub url: Url,
    /// `None` holds requests until there is one.
    answer: watch::Sender<Option<String>>,
    requests: watch::Sender<usize>,
}

impl KeyServer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/keys?key=hunter2", listener.local_addr().unwrap());
        let (answer, mut answers) = watch::channel(None::<String>);
        let server = Self {
            url: url.parse().unwrap(),
            answer,
            requests: watch::Sender::new(0),
        };
        let requests = server.requests.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut socket).lines();
                while matches!(lines.next_line().await, Ok(Some(line)) if !line.is_empty()) {}
                requests.send_modify(|count| *count += 1);
                let Ok(Some(answer)) = answers.wait_for(Option::is_some).await.map(|it| it.clone())
                else {
                    return;
                };
                _ = socket.write_all(answer.as_bytes()).await;
            }
        });
        server
    }

    pub fn publish(&self, keys: &[&SigningKey]) {
        let keys: Vec<_> = keys.iter().map(|key| key.jwk()).collect();
        self.answer("200 OK", &json!({"keys": keys}).to_string());
    }

    /// `head` is the status, and any header lines after it.
    pub fn answer(&self, head: &str, body: &str) {
        self.answer.send_replace(Some(format!(
            "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}"
        )));
    }

    pub fn hold(&self) {
        self.answer.send_replace(None);
    }

    pub fn requests(&self) -> usize {
        *self.requests.borrow()
    }

    pub async fn wait_for_requests(&self, count: usize) {
        self.requests
            .subscribe()
            .wait_for(|&seen| seen >= count)
            .await
            .unwrap();
    }
}
