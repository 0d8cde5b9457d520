use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::thread;

use miette::{IntoDiagnostic, WrapErr, ensure};
use tokio::sync::mpsc;
use topicmesh_client::{Client, Options, Receipt};

use super::metadata::Metadata;
use super::server::{Explained, Server, explain};

const CHUNK_BYTES: usize = 64 * 1024;

/// Publish a message.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh pub orders/beer/placed '{\"crates\": 2}'
  tail -f app.log | topicmesh pub logs/app --lines")]
pub struct Publish {
    /// The topic, or '#P2P/QUE/NAME' for a queue.
    topic: String,
    /// The message's body [default: all of standard input]
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    /// Succeed only once the broker has acknowledged every message (QoS 1).
    #[arg(long)]
    persistent: bool,
    /// Have the broker keep it for later subscribers, as the topic's last value.
    #[arg(long)]
    retain: bool,
    /// Publish each line of standard input as a message.
    // With one id for them all, every line but the first would be dropped as a retry.
    #[arg(long, conflicts_with_all = ["payload", "id"])]
    lines: bool,
    /// The topic that answers should go to.
    #[arg(long, value_name = "TOPIC", help_heading = "Properties")]
    reply_to: Option<String>,
    /// The session's name [default: made up by the broker]
    #[arg(long, value_name = "ID", help_heading = "Connection")]
    client_id: Option<String>,
    #[command(flatten)]
    metadata: Metadata,
    #[command(flatten)]
    server: Server,
}

impl Publish {
    pub async fn run(self) -> miette::Result<()> {
        let options = Options::new().client_id(self.client_id.clone().unwrap_or_default());
        let (client, _) = self.server.connect(options).await?;
        let mut sending = Sending {
            command: &self,
            client: &client,
            receipts: VecDeque::new(),
        };
        match &self.payload {
            Some(payload) => sending.send(payload.as_encoded_bytes()).await?,
            None => sending.send_input().await?,
        }
        for receipt in sending.receipts {
            receipt.await.explained()?;
        }
        let ended = client.disconnect().await;
        // Once every message is acknowledged, how the connection ends is no matter.
        if self.persistent {
            Ok(())
        } else {
            ended.explained()
        }
    }
}

struct Sending<'a> {
    command: &'a Publish,
    client: &'a Client,
    receipts: VecDeque<Receipt>,
}

impl Sending<'_> {
    async fn send(&mut self, payload: &[u8]) -> miette::Result<()> {
        let Publish {
            topic,
            metadata,
            retain,
            ..
        } = self.command;
        let mut publication = metadata.publication(topic, payload).retain(*retain);
        if let Some(topic) = &self.command.reply_to {
            publication = publication.reply_to(topic);
        }
        if !self.command.persistent {
            return self.client.send(&publication).await.explained();
        }
        let receipt = self
            .client
            .send_persistent(&publication)
            .await
            .explained()?;
        self.receipts.push_back(receipt);
        Ok(())
    }

    async fn send_input(&mut self) -> miette::Result<()> {
        let (mut input, mut unsent) = (read_input(), Vec::new());
        let (limit, by_line) = (self.client.max_packet_size(), self.command.lines);
        while let Some(chunk) = self.next_chunk(&mut input).await? {
            let mut rest = &chunk[..];
            while by_line && let Some(end) = memchr::memchr(b'\n', rest) {
                unsent.extend_from_slice(&rest[..end]);
                self.send(unsent.strip_suffix(b"\r").unwrap_or(&unsent))
                    .await?;
                unsent.clear();
                rest = &rest[end + 1..];
            }
            unsent.extend_from_slice(rest);
            ensure!(
                unsent.len() <= limit,
                help = "send less, or raise the broker's limit on the size of a message",
                "a message on standard input is over the broker's limit of {limit} bytes"
            );
        }
        if !by_line || !unsent.is_empty() {
            self.send(&unsent).await?;
        }
        Ok(())
    }

    /// Input may never end, so a refusal or the end of the client is noticed while waiting for it.
    async fn next_chunk(&mut self, input: &mut Input) -> miette::Result<Option<Vec<u8>>> {
        loop {
            tokio::select! {
                biased;
                Some(outcome) = async { Some(self.receipts.front_mut()?.await) } => {
                    outcome.explained()?;
                    self.receipts.pop_front();
                }
                cause = self.client.closed() => return Err(explain(cause)),
                chunk = input.recv() => {
                    return chunk.transpose().into_diagnostic().wrap_err("cannot read standard input");
                }
            }
        }
    }
}

type Input = mpsc::Receiver<io::Result<Vec<u8>>>;

/// Reads on a thread of its own, because a read by Tokio would keep the process from exiting.
fn read_input() -> Input {
    let (chunks, input) = mpsc::channel(2);
    thread::spawn(move || {
        let mut stdin = BufReader::with_capacity(CHUNK_BYTES, io::stdin());
        loop {
            let chunk = stdin.fill_buf().map(<[u8]>::to_vec);
            stdin.consume(stdin.buffer().len());
            if chunk.as_ref().is_ok_and(Vec::is_empty) || chunks.blocking_send(chunk).is_err() {
                return;
            }
        }
    });
    input
}
