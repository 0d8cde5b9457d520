//! Request and reply.
//!
//! Each request is answered on a topic of its own, `INBOX/reply/NUMBER`, so a reply finds its
//! request even if the responder drops the correlation id.

use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::oneshot;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::link::{Link, State};
use crate::message::Message;
use crate::publication::Publication;
use crate::spelling::mqtt_topic;
use crate::subscription::Subscription;

const REPLY_LEVEL: &str = "reply";

pub(crate) struct Requests {
    /// What the topics of replies start with in MQTT spelling, once a request has been made.
    prefix: Option<String>,
    waiting: HashMap<u64, oneshot::Sender<Message>>,
    next: u64,
}

/// Withdraws a request however its call ends, so that it no longer counts as waiting.
struct Waiting<'a> {
    link: &'a Link,
    number: u64,
}

impl Client {
    /// The topic under which only this client can subscribe, if the broker gave it one. A new
    /// session brings a new inbox, to which subscriptions under the old one move.
    pub fn inbox(&self) -> Option<String> {
        self.link().state.lock().terms.inbox.clone()
    }

    /// Publishes a direct message and waits for the first reply. Later replies are discarded.
    ///
    /// Any number of requests can wait at once. The first subscribes to the client's inbox.
    /// A request is never sent twice: losing the connection makes it [`Error::Interrupted`].
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # use topicmesh_client::{Client, Publication};
    /// # async fn run(client: Client) -> topicmesh_client::Result<()> {
    /// let question = Publication::new("stock/beer/count", "ottawa");
    /// let answer = client.request(&question, Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn request(&self, request: &Publication<'_>, timeout: Duration) -> Result<Message> {
        let reply = tokio::time::timeout(timeout, self.exchange(request)).await;
        reply.unwrap_or(Err(Error::NoReply(timeout)))
    }

    /// Answers a request. For a reply with properties, [`send`](Self::send) a
    /// [`Publication::answering`] it.
    ///
    /// ```no_run
    /// # use topicmesh_client::{Client, Messages};
    /// # async fn run(client: Client, mut messages: Messages) -> topicmesh_client::Result<()> {
    /// client.subscribe("stock/*/count").await?;
    /// while let Some(request) = messages.recv().await? {
    ///     if request.reply_to().is_some() {
    ///         client.reply(&request, "12").await?;
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn reply(&self, request: &Message, payload: impl AsRef<[u8]>) -> Result<()> {
        self.send(&Publication::answering(request, payload.as_ref())?)
            .await
    }

    async fn exchange(&self, request: &Publication<'_>) -> Result<Message> {
        let subscribed = &self.0.inbox_subscribed;
        subscribed.get_or_try_init(|| self.open_inbox()).await?;

        let link = self.link();
        let begin = |state: &mut State| {
            let is_ready = state.is_ready();
            is_ready.then(|| (Waiting::begin(link, state), state.terms.inbox.clone()))
        };
        let ((waiting, reply), inbox) = link.until(begin).await?;
        let inbox = inbox.ok_or(Error::NoInbox)?;
        let id = format!("{:x}", waiting.number);
        let reply_to = format!("{inbox}/{REPLY_LEVEL}/{id}");
        let mut request = request.clone().reply_to(&reply_to);
        request.correlation_id.get_or_insert(id.as_bytes());
        let sending = async {
            self.send(&request).await?;
            Err(self.closed().await)
        };
        // In this order, so that an interrupted request is not sent on the next connection.
        tokio::select! {
            biased;
            reply = reply => reply.map_err(|_| Error::Interrupted),
            failure = sending => failure,
        }
    }

    async fn open_inbox(&self) -> Result<()> {
        let open = |state: &mut State| {
            state.is_ready().then(|| {
                let inbox = state.terms.inbox.as_deref().ok_or(Error::NoInbox)?;
                let inbox = mqtt_topic(inbox)?.into_owned();
                state.requests.listen(&inbox);
                Ok::<_, Error>(inbox)
            })
        };
        let inbox = self.link().until(open).await??;
        self.subscribe(Subscription::mqtt(format!("{inbox}/#")))
            .await
            .map(drop)
    }
}

impl<'a> Publication<'a> {
    /// A reply to `request`: for its reply-to topic, and with its correlation id.
    pub fn answering(
        request: &'a Message,
        payload: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Result<Self> {
        let mut reply = Self::new(request.reply_to().ok_or(Error::NoReplyTo)?, payload);
        reply.correlation_id = request.correlation_id();
        Ok(reply)
    }
}

impl Requests {
    pub fn starting_at(next: u64) -> Self {
        let (prefix, waiting) = Default::default();
        Self {
            prefix,
            waiting,
            next,
        }
    }

    /// Takes replies under this inbox, which is in MQTT spelling.
    fn listen(&mut self, inbox: &str) {
        self.prefix = Some(format!("{inbox}/{REPLY_LEVEL}/"));
    }

    pub fn move_inbox(&mut self, inbox: &str) {
        if self.prefix.is_some() {
            self.listen(inbox);
        }
    }

    pub fn interrupt(&mut self) {
        self.waiting.clear();
    }

    pub fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The request that a message on this MQTT topic answers.
    #[inline]
    pub fn answered_on(&self, topic: &str) -> Option<u64> {
        u64::from_str_radix(topic.strip_prefix(self.prefix.as_ref()?)?, 16).ok()
    }

    pub fn answer(&mut self, number: u64, reply: Message) {
        if let Some(request) = self.waiting.remove(&number) {
            let _ = request.send(reply);
        }
    }
}

impl<'a> Waiting<'a> {
    fn begin(link: &'a Link, state: &mut State) -> (Self, oneshot::Receiver<Message>) {
        let (sender, reply) = oneshot::channel();
        let requests = &mut state.requests;
        let number = requests.next;
        requests.next = number.wrapping_add(1);
        requests.waiting.insert(number, sender);
        (Self { link, number }, reply)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.link.state.lock().requests.waiting.remove(&self.number);
    }
}
