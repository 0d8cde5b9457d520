//! The run over MQTT 5, by the client library.

use std::collections::VecDeque;
use std::iter;
use std::num::NonZeroU16;

use miette::{Report, Result, WrapErr};
use topicmesh_client::{Client, Messages, Options, Publication, Receipt, Subscription};
use topicmesh_topic::QUEUE_PREFIX;

use super::Load;
use super::protocol::{Protocol, Receiver, Sender};
use crate::commands::server::{Explained, Server, explain};

pub struct Mqtt(pub Server);

pub struct Publisher {
    client: Client,
    topic: String,
    is_persistent: bool,
    receipts: VecDeque<Receipt>,
}

pub struct Subscriber {
    client: Client,
    messages: Messages,
}

impl Protocol for Mqtt {
    const NAME: &str = "MQTT";
    type Sender = Publisher;
    type Receiver = Subscriber;

    async fn sender(&self, load: &Load, index: usize) -> Result<Publisher> {
        Ok(Publisher {
            client: self.0.connect(Options::new()).await?.0,
            topic: match &load.queue {
                Some(name) => format!("{QUEUE_PREFIX}{name}"),
                None => load.topic(index),
            },
            is_persistent: load.persistent,
            receipts: VecDeque::new(),
        })
    }

    async fn receiver(&self, load: &Load) -> Result<Subscriber> {
        let options = Options::new().receive_maximum(NonZeroU16::MAX);
        let (client, messages) = self.0.connect(options).await?;
        let subscription = match &load.queue {
            Some(name) => Subscription::queue(name),
            None => Subscription::native(load.topic('*')).persistent(load.persistent),
        };
        let answer = async { client.subscribe(subscription).await.explained() };
        load.granted(answer).await.wrap_err("cannot subscribe")?;
        Ok(Subscriber { client, messages })
    }
}

impl Sender for Publisher {
    async fn send(&mut self, payload: &[u8]) -> Result<()> {
        let publication = Publication::new(&self.topic, payload);
        if !self.is_persistent {
            return self.client.send(&publication).await.explained();
        }
        let receipt = self.client.send_persistent(&publication).await;
        self.receipts.push_back(receipt.explained()?);
        Ok(())
    }

    async fn settle(&mut self, keep: usize) -> Result<usize> {
        while self.receipts.len() > keep
            && let Some(receipt) = self.receipts.pop_front()
        {
            receipt.await.explained()?;
        }
        Ok(self.receipts.len())
    }

    async fn attend(&mut self) -> Report {
        explain(self.client.closed().await)
    }

    async fn close(self) -> Result<()> {
        self.client.disconnect().await.explained()
    }
}

impl Receiver for Subscriber {
    async fn receive(&mut self, mut take: impl FnMut(&[u8]) + Send) -> Result<()> {
        let Some(first) = self.messages.recv().await.explained()? else {
            return Err(explain(self.client.closed().await));
        };
        for message in iter::once(first).chain(iter::from_fn(|| self.messages.try_recv())) {
            self.client.accept(&message).explained()?;
            take(message.payload());
        }
        Ok(())
    }

    async fn close(self) -> Result<()> {
        self.client.disconnect().await.explained()
    }
}
