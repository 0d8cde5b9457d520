//! Who may do what, and what these tests add to the node and the client.

mod catalog;
mod conflation;
mod events_by_name;
mod history;
mod links;
mod logins;
mod managed;
mod model;
mod permissions;
mod profiles;
mod revocation;
mod routes;
mod vpns;

use std::sync::LazyLock;

use serde_json::{Value, json};
use topicmesh_broker::{Admin, AdminError, Credentials};
use topicmesh_credential::PasswordHash;
use topicmesh_credential::testing::cheap_hash;
use topicmesh_mqtt::{Connect, Packet, Property, PropertyList, QoS, Reason, Will};
use topicmesh_resource::Source;

use crate::client::{Client, Delivery, hello, list, will};
use crate::node::Node;

const PASSWORD: &str = "secret";
const DENIED: Reason = Reason::NOT_AUTHORIZED;
const WITH_WILL: Reason = Reason(0x04);

/// A user whose password is [`PASSWORD`], with these other settings.
fn user(name: &str, mut settings: Value) -> Value {
    static HASH: LazyLock<PasswordHash> = LazyLock::new(|| cheap_hash(PASSWORD.as_bytes()));
    (settings["name"], settings["password_hash"]) = (name.into(), HASH.as_str().into());
    settings
}

fn only(exceptions: &[&str]) -> Value {
    json!({"default": "disallow", "exceptions": exceptions})
}

fn all_but(exceptions: &[&str]) -> Value {
    json!({"default": "allow", "exceptions": exceptions})
}

/// The profile `limits`, which allows whatever `rules` are silent on.
fn limits(rules: Value) -> Value {
    let mut acl = json!({"name": "limits", "publish": all_but(&[]), "subscribe": all_but(&[])});
    for (rule, value) in rules.as_object().unwrap() {
        acl[rule] = value.clone();
    }
    acl
}

fn login<'a>(user: &'a str, client_id: &'a str) -> Connect<'a> {
    Connect {
        user_name: Some(user),
        password: Some(PASSWORD.as_bytes()),
        ..hello(client_id)
    }
}

/// Resumes a session, or begins one that never expires.
fn lasting<'a>(user: &'a str, client_id: &'a str) -> Connect<'a> {
    static FOR_EVER: LazyLock<PropertyList> =
        LazyLock::new(|| list(&[Property::SessionExpiryInterval(u32::MAX)]));
    Connect {
        clean_start: false,
        properties: FOR_EVER.as_properties(),
        ..login(user, client_id)
    }
}

/// A will that waits until its session is ended.
fn delayed_will(topic: &str) -> Will<'_> {
    static A_DAY: LazyLock<PropertyList> =
        LazyLock::new(|| list(&[Property::WillDelayInterval(86_400)]));
    Will {
        properties: A_DAY.as_properties(),
        ..will(topic)
    }
}

fn topics(messages: Vec<Delivery>) -> Vec<String> {
    messages.into_iter().map(|it| it.topic).collect()
}

impl Node {
    /// A broker where `ann` has the profile [`limits`], and `bob` has none.
    #[track_caller]
    fn ruled(rules: Value) -> Self {
        let users = [
            user("ann", json!({"acl": "limits"})),
            user("bob", json!({})),
        ];
        Self::with(json!({"acl": [limits(rules)], "user": users}))
    }

    #[track_caller]
    fn set_rules(&self, rules: Value) {
        self.apply(json!({"acl": [limits(rules)]})).unwrap();
    }

    #[track_caller]
    fn set_user(&self, name: &str, settings: Value) {
        self.apply(json!({"user": [user(name, settings)]})).unwrap();
    }

    /// Removes all but these resources.
    #[track_caller]
    fn keep_only(&self, resources: Value) {
        let (admin, resources) = (
            self.broker.admin(),
            serde_json::from_value(resources).unwrap(),
        );
        self.runtime
            .block_on(admin.apply(resources, Source::Api, true, false))
            .unwrap();
    }

    #[track_caller]
    fn log_in(&self, user: &str) -> Client {
        self.connect(login(user, ""))
    }

    #[track_caller]
    fn reader(&self, user: &str, filter: &str, qos: QoS) -> Client {
        let mut client = self.log_in(user);
        client.subscribe_at(filter, qos);
        client
    }

    /// Leaves a stored session named `gw` that is subscribed at QoS 1.
    #[track_caller]
    fn leave_session(&self, user: &str, filter: &str) {
        let mut client = self.connect(lasting(user, "gw"));
        client.subscribe_at(filter, QoS::AtLeastOnce);
        client.disconnect(Reason::SUCCESS);
    }

    /// Publishes on each topic at QoS 1, with the topic as the payload.
    #[track_caller]
    fn store_as(&self, user: &str, topics: &[&str]) {
        let mut publisher = self.log_in(user);
        topics
            .iter()
            .for_each(|topic| publisher.persist(topic, topic));
        publisher.settle_queues();
    }

    #[track_caller]
    fn verdict(&self, connect: Connect<'_>) -> Reason {
        self.open().greet(connect).reason
    }

    #[track_caller]
    fn admin_as(&self, user: &str) -> Admin {
        let credentials = Credentials {
            user: Some(user.into()),
            secret: Some(PASSWORD.into()),
            certificate: None,
        };
        self.runtime
            .block_on(self.broker.log_in(credentials, self.address))
            .unwrap()
    }

    fn subscribe_queue(&self, user: &str, queue: &str, filter: &str) -> Result<(), AdminError> {
        let admin = self.admin_as(user);
        self.runtime
            .block_on(admin.subscribe(queue.into(), filter.parse().unwrap()))
            .map(drop)
    }
}

impl Client {
    /// The topics of all that the broker has for this client, directly or in queues.
    #[track_caller]
    fn heard(&mut self) -> Vec<String> {
        let (messages, is_connected) = self.drain();
        assert!(is_connected, "the connection has ended");
        topics(messages)
    }

    /// Accepts messages until there are no more, and says whether the connection has lasted.
    #[track_caller]
    fn drain(&mut self) -> (Vec<Delivery>, bool) {
        let mut messages = Vec::new();
        loop {
            let before = messages.len();
            // Twice each, for the reasons that `settle` and `settle_queues` give.
            for is_ping in [true, true, false, false] {
                match is_ping {
                    true => self.send(Packet::PingReq),
                    false => self.send_unsubscribe("$queue/never subscribed"),
                }
                loop {
                    match self.receive() {
                        Some(Packet::Publish(publish)) => messages.push(publish.into()),
                        Some(Packet::PingResp | Packet::UnsubAck(_)) => break,
                        Some(Packet::Disconnect(farewell)) => {
                            assert_eq!(farewell.reason, DENIED);
                            return (messages, false);
                        }
                        other => panic!("expected a message or an answer, got {other:?}"),
                    }
                }
            }
            if messages.len() == before {
                return (messages, true);
            }
            messages[before..].iter().for_each(|it| self.accept(it));
        }
    }
}
