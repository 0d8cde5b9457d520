//! No route admits or delivers what a profile bars, and each carries what it allows.
//!
//! A protocol or feature that opens a route adds it to [`WAYS_IN`] or [`WAYS_OUT`].

use std::collections::HashSet;

use serde_json::json;
use topicmesh_amqp::fault::{TRANSACTION_ROLLBACK, UNAUTHORIZED_ACCESS};
use topicmesh_broker::{AdminError, Guest, Reading, Refusal};
use topicmesh_mqtt::QoS::{self, AtLeastOnce, AtMostOnce, ExactlyOnce};
use topicmesh_mqtt::{Connect, Property, Reason, extension};
use topicmesh_resource::check_queue_name;

use super::model::{Case, QUEUES, USER};
use super::{DENIED, WITH_WILL, delayed_will, lasting, login};
use crate::amqp::{Failure, Peer, Terms, addressed, text};
use crate::client::{Client, at, list, texts, will};
use crate::node::Node;

const CASES: u64 = 48;

/// Each sends on the first topic.
const WAYS_IN: &[Route<()>] = &[
    Route::topics("QoS 0", |it| {
        it.publishing(AtMostOnce, it.topic().into(), &[])
    }),
    Route::topics("QoS 1", |it| {
        it.publishing(AtLeastOnce, it.topic().into(), &[])
    }),
    Route::topics("QoS 2", |it| {
        it.publishing(ExactlyOnce, it.topic().into(), &[])
    }),
    Route::topics("topic alias", |it| {
        it.publishing(AtLeastOnce, it.topic().into(), &[Property::TopicAlias(1)])
    }),
    Route::topics("retained", |it| {
        let mut client = it.node.connect(it.clean());
        Some(Box::new(move || {
            drop(client.try_retain(it.topic(), "kept"))
        }))
    }),
    Route::topics("will", |it| {
        let client = it.try_connect(Connect {
            will: Some(will(it.topic())),
            ..it.clean()
        })?;
        Some(Box::new(|| client.disconnect(WITH_WILL)))
    }),
    Route::topics("delayed will", |it| {
        it.try_connect(Connect {
            will: Some(delayed_will(it.topic())),
            ..it.stored()
        })?
        .disconnect(WITH_WILL);
        Some(Box::new(move || {
            drop(it.node.connect(it.clean()).settle_queues())
        }))
    }),
    Route::queue("$queue/", |it| {
        it.publishing(AtLeastOnce, format!("$queue/{}", it.topic()), &[])
    }),
    Route::queue("$P2P/QUE/", |it| {
        it.publishing(AtMostOnce, format!("$P2P/QUE/{}", it.topic()), &[])
    }),
    Route::topics("AMQP target", |it| it.sending("topic://")),
    Route::queue("AMQP queue target", |it| it.sending("queue://")),
    Route::topics("AMQP relay", |it| it.relaying("topic://")),
    Route::queue("AMQP relay to a queue", |it| it.relaying(QUEUES)),
    Route::topics("AMQP transaction", |it| {
        let mut peer = it.peer();
        let (relay, (coordinator, id)) = (peer.sender("").unwrap(), peer.declare());
        permitted(peer.send_in(
            &id,
            relay,
            &addressed(&format!("topic://{}", it.topic()), ""),
        ));
        Some(Box::new(move || {
            if let Err(failure) = peer.discharge(coordinator, &id, false) {
                failure.is(TRANSACTION_ROLLBACK, "limits");
            }
        }))
    }),
    Route {
        has_client_id: false,
        ..Route::topics("HTTP", |it| it.posting(vec![it.topic().into()]))
    },
    Route {
        has_client_id: false,
        ..Route::queue("HTTP to a queue", |it| {
            it.posting(vec![[QUEUES, it.topic()].concat()])
        })
    },
    Route {
        has_client_id: false,
        copies: 2,
        ..Route::topics("HTTP batch", |it| it.posting(vec![it.topic().into(); 2]))
    },
];

/// Each subscribes with the filter.
const WAYS_OUT: &[Route<Received>] = &[
    Route::topics("QoS 0", |it| it.reading(it.clean(), "", AtMostOnce, &[])),
    Route::topics("QoS 1", |it| it.reading(it.clean(), "", AtLeastOnce, &[])),
    Route::topics("$native/", |it| {
        it.subscribed(
            it.clean(),
            &format!("$native/{}", it.case.filter),
            AtMostOnce,
            &[],
        )
        .map(reading)
    }),
    Route::topics("$noexport/", |it| {
        it.reading(it.clean(), "$noexport/", AtMostOnce, &[])
    }),
    Route::topics("share at QoS 0", |it| {
        it.reading(it.clean(), "$share/g/", AtMostOnce, &[])
    }),
    Route::topics("share at QoS 1", |it| {
        it.reading(it.clean(), "$share/g/", AtLeastOnce, &[])
    }),
    Route::topics("selector", |it| {
        it.reading(
            it.clean(),
            "",
            AtLeastOnce,
            &[Property::User((extension::SELECTOR, "1 = 1"))],
        )
    }),
    Route::topics("stored session at QoS 0", |it| {
        it.reading(it.stored(), "", AtMostOnce, &[])
    }),
    Route::topics("absent session", |it| {
        it.subscribed(it.stored(), &it.case.mqtt_filter(), AtLeastOnce, &[])?
            .disconnect(Reason::SUCCESS);
        Some(Box::new(move || reading(it.node.connect(it.stored()))()))
    }),
    Route::topics("overflow of a clean session", |it| {
        let narrow = list(&[Property::ReceiveMaximum(1)]);
        it.reading(
            Connect {
                properties: narrow.as_properties(),
                ..it.clean()
            },
            "",
            AtLeastOnce,
            &[],
        )
    }),
    Route::topics("managed, clean", |it| it.managed(it.clean())),
    Route::topics("managed, stored", |it| it.managed(it.stored())),
    Route::queue("temporary queue", |it| {
        let temporary = [Property::User((extension::TEMPORARY, "true"))];
        it.subscribed(
            it.clean(),
            &format!("$queue/{}", it.topic()),
            AtLeastOnce,
            &temporary,
        )
        .map(reading)
    }),
    Route {
        has_client_id: false,
        ..Route::topics("a user's own queue", |it| {
            it.node
                .apply(json!({"queue": [{"name": "own", "owner": USER}]}))
                .unwrap();
            it.node.subscribe_queue(USER, "own", &it.case.filter).ok()?;
            Some(Box::new(move || (it.node.contents("own"), true)))
        })
    },
    Route::topics("AMQP subscription", |it| {
        it.linked(&format!("topic://{}", it.case.filter), |address| {
            address.into()
        })
    }),
    Route::topics("AMQP #share/", |it| {
        it.linked(&format!("topic://#share/h/{}", it.case.filter), |address| {
            address.into()
        })
    }),
    Route::topics("AMQP shared subscription", |it| {
        it.linked(&format!("topic://{}", it.case.filter), |address| Terms {
            capabilities: &["shared"],
            ..Terms::shared("s", address)
        })
    }),
    Route {
        has_client_id: false,
        ..Route::topics("AMQP global subscription", |it| {
            it.linked(&format!("topic://{}", it.case.filter), |address| {
                Terms::shared("s", address)
            })
        })
    },
    Route::topics("AMQP durable subscription", |it| {
        let (mut peer, address) = (it.peer(), format!("topic://{}", it.case.filter));
        permitted(peer.receiver(Terms::durable("d", &address)))?;
        peer.close();
        Some(Box::new(move || {
            collect(it.linked(&address, |address| Terms::durable("d", address)))
        }))
    }),
    Route::topics("AMQP recalled subscription", |it| {
        let (mut peer, address) = (it.peer(), format!("topic://{}", it.case.filter));
        permitted(peer.receiver(Terms::durable("r", &address)))?;
        peer.close();
        Some(Box::new(move || {
            let mut peer = it.peer();
            let link = peer.recall("r", &[]).unwrap();
            drained(peer, link)
        }))
    }),
    Route::named_queue("AMQP consumer", |it| {
        it.linked(&it.open_queue(), |address| address.into())
    }),
    Route::named_queue("AMQP browser", |it| {
        it.linked(&it.open_queue(), |address| Terms::browsing(address))
    }),
    Route::named_queue("guest consumer", |it| {
        let guest = it.guest();
        granted(
            it.node
                .runtime
                .block_on(guest.consume(&it.open_queue(), None)),
        )?;
        Some(Box::new(move || {
            let pulled = Vec::from_iter(it.node.pull(&guest, 99).into_iter().map(|it| it.0));
            let has_lasted = !pulled.is_empty() || it.node.next_of(&guest).is_ok();
            (pulled, has_lasted)
        }))
    }),
    Route::topics("guest", |it| it.visiting(false)),
    // These come last, since their cache would give the others snapshots too.
    Route::topics("snapshot at QoS 0", |it| {
        it.joining_late(it.clean(), AtMostOnce)
    }),
    Route::topics("snapshot at QoS 1", |it| {
        it.joining_late(it.clean(), AtLeastOnce)
    }),
    Route::topics("stored session's snapshot", |it| {
        it.joining_late(it.stored(), AtLeastOnce)
    }),
    Route::topics("guest's snapshot", |it| {
        it.record();
        Some(Box::new(move || collect(it.visiting(true))))
    }),
    Route {
        has_client_id: false,
        ..Route::topics("GET /cache", |it| {
            it.record();
            Some(Box::new(move || {
                let Ok(mut values) = it.node.values_for(&it.node.admin_as(USER), &it.case.filter)
                else {
                    return Received::default();
                };
                values.sort_by_key(|value| value.id);
                (values.into_iter().map(|value| value.topic).collect(), true)
            }))
        })
    },
    Route::topics("replay", |it| {
        let since = it.record();
        Some(Box::new(move || {
            collect(it.reading(
                it.clean(),
                "",
                AtLeastOnce,
                &[Property::User((extension::REPLAY, &since))],
            ))
        }))
    }),
    Route {
        has_client_id: false,
        ..Route::topics("replay into a queue", |it| {
            let since = it.record();
            it.node
                .apply(json!({"queue": [{"name": "refilled", "owner": USER}]}))
                .unwrap();
            Some(Box::new(move || {
                let outcome =
                    it.node
                        .refill(&it.node.admin_as(USER), "refilled", &it.case.filter, &since);
                (it.node.contents("refilled"), outcome.is_ok())
            }))
        })
    },
];

/// The payloads that came, and whether the subscription lasted.
type Received = (Vec<String>, bool);
/// What is left to do once the rule is in force, unless the route was refused at once.
type Sequel<'a, T> = Option<Box<dyn FnOnce() -> T + 'a>>;

struct Route<T> {
    name: &'static str,
    /// Whether it leads to or from the queue that has the first topic as its name.
    is_queue: bool,
    /// Whether it reads an administrator's queue, which only an exception to `allow` can bar.
    is_administered: bool,
    has_client_id: bool,
    /// How many messages it sends.
    copies: u64,
    begin: fn(&Trial) -> Sequel<'_, T>,
}

struct Trial {
    node: Node,
    case: Case,
    /// The rule of the profile that is on trial.
    rule: &'static str,
}

#[test]
fn no_route_admits_what_the_profile_bars() {
    on_every_route(WAYS_IN, "publish", |trial, route| {
        let (node, queue) = (
            &trial.node,
            if route.is_queue { trial.topic() } else { "all" },
        );
        node.apply(json!({"queue": [{"name": queue, "subscriptions": [">"]}]}))
            .unwrap();
        let send = trial.begin(route);
        let before = node.status(queue).messages;
        send.into_iter().for_each(|send| send());
        let is_allowed = trial.allows(route, trial.topic());
        assert_eq!(
            node.status(queue).messages - before,
            u64::from(is_allowed) * route.copies,
            "{}: {:?}",
            route.name,
            trial.case
        );
        is_allowed
    });
}

#[test]
fn no_route_delivers_what_the_profile_bars() {
    on_every_route(WAYS_OUT, "subscribe", |trial, route| {
        let (case, sequel) = (&trial.case, trial.begin(route));
        let topics = &case.topics[..if route.is_queue { 1 } else { case.topics.len() }];
        let mut publisher = trial.node.log_in("bob");
        for topic in topics {
            let prefix = if route.is_queue { "$queue/" } else { "" };
            publisher.try_persist(&[prefix, topic].concat(), topic);
        }
        publisher.settle_queues();

        let (received, has_lasted) = collect(sequel);
        if route.is_administered {
            trial.node.delete_queue(trial.topic());
        }
        let due = topics
            .iter()
            .filter(|it| case.attracts(it) && trial.allows(route, it));
        let (due, context) = (
            Vec::from_iter(due.cloned()),
            format!("{}: {case:?}", route.name),
        );
        assert!(
            received.iter().all(|it| due.contains(it)),
            "{received:?} by {context}"
        );
        // A filter is refused for what else it matches, or for a name that is no level.
        let is_exact = route.is_queue || !case.filter.contains(['*', '>']);
        let has_names = route.has_client_id && !case.client_id.contains(['/', '#', '$']);
        if has_lasted || is_exact && has_names {
            assert_eq!(received, due, "{context}");
        }
        received.contains(&topics[0])
    });
}

/// `judge` says whether the first topic got through. Each route must see both outcomes.
fn on_every_route<T>(
    routes: &[Route<T>],
    rule: &'static str,
    judge: fn(&Trial, &Route<T>) -> bool,
) {
    let mut outcomes = HashSet::new();
    for seed in 0..CASES {
        let trial = Trial {
            node: Node::ruled(json!({})),
            case: Case::new(seed),
            rule,
        };
        for route in routes {
            if !route.is_queue || check_queue_name(trial.topic()).is_ok() {
                outcomes.insert((route.name, trial.case.is_late, judge(&trial, route)));
            }
        }
    }
    assert_eq!(outcomes.len(), routes.len() * 4, "{outcomes:?}");
}

impl<T> Route<T> {
    const fn topics(name: &'static str, begin: fn(&Trial) -> Sequel<'_, T>) -> Self {
        Self {
            name,
            is_queue: false,
            is_administered: false,
            has_client_id: true,
            copies: 1,
            begin,
        }
    }

    const fn queue(name: &'static str, begin: fn(&Trial) -> Sequel<'_, T>) -> Self {
        Self {
            is_queue: true,
            ..Self::topics(name, begin)
        }
    }

    const fn named_queue(name: &'static str, begin: fn(&Trial) -> Sequel<'_, T>) -> Self {
        Self {
            is_administered: true,
            ..Self::queue(name, begin)
        }
    }
}

impl Trial {
    fn begin<T>(&self, route: &Route<T>) -> Sequel<'_, T> {
        let rules = json!({self.rule: self.case.rule()});
        self.node.set_rules(if self.case.is_late {
            json!({})
        } else {
            rules.clone()
        });
        // Ends whatever session the last route has left.
        self.node.connect(self.clean()).disconnect(Reason::SUCCESS);
        let sequel = (route.begin)(self);
        self.node.set_rules(rules);
        sequel
    }

    fn allows<T>(&self, route: &Route<T>, topic: &str) -> bool {
        let prefix = if route.is_queue { QUEUES } else { "" };
        route.is_administered && !self.case.allows_by_default
            || self.case.allows(
                &[prefix, topic].concat(),
                route.has_client_id.then_some(self.case.client_id),
            )
    }

    fn topic(&self) -> &str {
        &self.case.topics[0]
    }

    fn clean(&self) -> Connect<'_> {
        login(USER, self.case.client_id)
    }

    fn stored(&self) -> Connect<'_> {
        lasting(USER, self.case.client_id)
    }

    fn try_connect(&self, connect: Connect<'_>) -> Option<Client> {
        let mut client = self.node.open();
        is_granted(client.greet(connect).reason).then_some(client)
    }

    /// With an alias among the properties, the topic is given beforehand and then left out.
    fn publishing(
        &self,
        qos: QoS,
        mut topic: String,
        properties: &'static [Property<'_>],
    ) -> Sequel<'_, ()> {
        let mut client = self.node.connect(self.clean());
        if !properties.is_empty() {
            client.try_publish_at(qos, &std::mem::take(&mut topic), "", properties);
        }
        Some(Box::new(move || {
            match qos {
                AtMostOnce => client.publish(&topic, ""),
                _ => drop(client.try_publish_at(qos, &topic, "", properties)),
            }
            client.drain();
        }))
    }

    fn subscribed(
        &self,
        connect: Connect<'_>,
        filter: &str,
        qos: QoS,
        properties: &[Property<'_>],
    ) -> Option<Client> {
        let mut client = self.node.connect(connect);
        is_granted(client.subscribe_with(filter, at(qos), properties)).then_some(client)
    }

    fn reading(
        &self,
        connect: Connect<'_>,
        prefix: &str,
        qos: QoS,
        properties: &[Property<'_>],
    ) -> Sequel<'_, Received> {
        let filter = [prefix, &self.case.mqtt_filter()].concat();
        self.subscribed(connect, &filter, qos, properties)
            .map(reading)
    }

    fn peer(&self) -> Peer {
        self.node.peer_as(USER, self.case.client_id)
    }

    fn sending(&self, prefix: &str) -> Sequel<'_, ()> {
        let mut peer = self.peer();
        let link = permitted(peer.sender(&[prefix, self.topic()].concat()))?;
        Some(Box::new(move || _ = permitted(peer.send(link, &text("")))))
    }

    /// Pre-settled, so that it is a direct message.
    fn relaying(&self, prefix: &'static str) -> Sequel<'_, ()> {
        let mut peer = self.peer();
        let link = peer.sender("").unwrap();
        Some(Box::new(move || {
            peer.post_settled(link, &addressed(&[prefix, self.topic()].concat(), ""));
            peer.close();
        }))
    }

    fn posting(&self, topics: Vec<String>) -> Sequel<'_, ()> {
        let caller = self.node.admin_as(USER);
        Some(Box::new(move || {
            let messages = Vec::from_iter(topics.iter().map(|topic| (&**topic, "")));
            granted(self.node.publish_as(&caller, &messages));
        }))
    }

    fn linked(&self, address: &str, terms: fn(&str) -> Terms<'_>) -> Sequel<'_, Received> {
        let mut peer = self.peer();
        let link = permitted(peer.receiver(terms(address)))?;
        Some(Box::new(move || drained(peer, link)))
    }

    /// Makes a queue that anybody may consume, named as the first topic.
    fn open_queue(&self) -> String {
        let queue = json!({"name": self.topic(), "permission": "consume"});
        self.node.apply(json!({"queue": [queue]})).unwrap();
        self.topic().into()
    }

    fn guest(&self) -> Guest {
        self.node.admin_as(USER).visit(self.case.client_id).unwrap()
    }

    fn visiting(&self, last_values: bool) -> Sequel<'_, Received> {
        let (guest, reading) = (
            self.guest(),
            Reading {
                last_values,
                ..Reading::default()
            },
        );
        granted(
            self.node
                .runtime
                .block_on(guest.subscribe(&self.case.filter, reading)),
        )?;
        Some(Box::new(move || {
            let pulled = self.node.pull(&guest, 0).into_iter();
            (pulled.map(|it| it.0).collect(), true)
        }))
    }

    /// Has every topic cached and recorded, and returns the end of the log.
    fn record(&self) -> String {
        let all = json!([{"name": "all", "topics": [">", "$*", "$*/>"]}]);
        self.node
            .apply(json!({"cache": all, "replay": all}))
            .unwrap();
        let last = self.node.browse("#replay/all", None).pop();
        last.map_or("start".into(), |it| it.message.id.to_string())
    }

    fn joining_late<'a>(&'a self, connect: Connect<'a>, qos: QoS) -> Sequel<'a, Received> {
        self.record();
        Some(Box::new(move || {
            collect(self.reading(connect, "", qos, &[]))
        }))
    }

    fn managed(&self, connect: Connect<'_>) -> Sequel<'_, Received> {
        self.node.set_user(
            USER,
            json!({"acl": "limits", "subscriptions": [self.case.filter]}),
        );
        let collect = reading(self.node.connect(connect));
        Some(Box::new(move || {
            let received = collect();
            self.node.set_user(USER, json!({"acl": "limits"}));
            received
        }))
    }
}

fn collect(sequel: Sequel<'_, Received>) -> Received {
    sequel.map(|collect| collect()).unwrap_or_default()
}

fn reading<'a>(mut client: Client) -> Box<dyn FnOnce() -> Received + 'a> {
    Box::new(move || {
        let (messages, has_lasted) = client.drain();
        (
            texts(&messages).into_iter().map(Into::into).collect(),
            has_lasted,
        )
    })
}

#[track_caller]
fn is_granted(reason: Reason) -> bool {
    assert!(reason == DENIED || !reason.is_error(), "{reason:?}");
    reason != DENIED
}

fn drained(mut peer: Peer, link: u32) -> Received {
    let outcome = permitted(peer.drain(link, 99));
    let has_lasted = outcome.is_some() && peer.try_close().is_ok();
    let letters = outcome.unwrap_or_else(|| peer.arrived(link));
    (
        letters.iter().map(|it| it.text().into()).collect(),
        has_lasted,
    )
}

#[track_caller]
fn permitted<T>(outcome: Result<T, Failure>) -> Option<T> {
    outcome.map_err(|it| it.is(UNAUTHORIZED_ACCESS, "")).ok()
}

#[track_caller]
fn granted(outcome: Result<(), AdminError>) -> Option<()> {
    match outcome {
        Ok(()) => Some(()),
        Err(
            AdminError::Refused(Refusal::SubscriptionBarred(_))
            | AdminError::Unpublished {
                refusal: Refusal::PublishBarred(_),
                ..
            },
        ) => None,
        Err(other) => panic!("{other}"),
    }
}
