//! Several addresses, and what the client does when a connection is lost.

use std::num::NonZeroU16;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use topicmesh_client::{
    Change, Client, Error, Messages, Options, Publication, Reason, Subscription,
};
use topicmesh_mqtt::{
    Ack, AckKind, ConnAck, Disconnect, Packet, Properties, Property, PropertyList, Publish,
    RetainHandling, SubAck, Subscribe,
};

use crate::script::{Script, listen, message};
use crate::{PATIENCE, next, soon};

/// A client with one address, at which it can be welcomed again.
struct Scene {
    client: Client,
    messages: Messages,
    listener: TcpListener,
    changes: UnboundedReceiver<Change>,
}

fn watched(options: Options) -> (Options, UnboundedReceiver<Change>) {
    let (sender, changes) = unbounded_channel();
    let options = options.on_change(move |change| drop(sender.send(change.clone())));
    (options, changes)
}

async fn begin(options: Options, offer: &[Property<'_>]) -> (Scene, Script) {
    let ((listener, url), (options, changes)) = (listen().await, watched(options));
    let (connected, broker) = tokio::join!(options.connect(&url), welcome(&listener, false, offer));
    let (client, messages) = connected.unwrap();
    let scene = Scene {
        client,
        messages,
        listener,
        changes,
    };
    (scene, broker)
}

async fn welcome(listener: &TcpListener, session_present: bool, offer: &[Property<'_>]) -> Script {
    let mut broker = Script::accept(listener).await;
    let offer = PropertyList::from_iter(offer.iter().copied());
    let connack = ConnAck {
        session_present,
        properties: offer.as_properties(),
        ..ConnAck::default()
    };
    broker.write(Packet::ConnAck(connack)).await;
    broker
}

/// An address that refuses connections for as long as its socket is kept.
fn nobody() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("mqtt://{}", socket.local_addr().unwrap());
    (socket, url)
}

fn connack(reason: Reason) -> Packet<'static> {
    Packet::ConnAck(ConnAck {
        reason,
        ..ConnAck::default()
    })
}

fn disconnect(reason: Reason) -> Packet<'static> {
    Packet::Disconnect(Disconnect {
        reason,
        ..Disconnect::default()
    })
}

fn puback(id: NonZeroU16) -> Packet<'static> {
    Packet::Ack(Ack::new(AckKind::PubAck, id, Reason::SUCCESS))
}

impl Script {
    /// Answers the next packet, a SUBSCRIBE, with `reason`.
    async fn grant(&mut self, reason: Reason) -> Subscribe<'_> {
        let Packet::Subscribe(Subscribe { id, .. }) = self.read().await else {
            panic!("no SUBSCRIBE")
        };
        let (properties, reasons) = (Properties::default(), &[reason.0]);
        let suback = SubAck {
            id,
            properties,
            reasons,
        };
        self.write(Packet::SubAck(suback)).await;
        match self.last() {
            Packet::Subscribe(request) => request,
            _ => unreachable!(),
        }
    }

    async fn pong(&mut self) {
        assert_eq!(self.read().await, Packet::PingReq);
        self.write(Packet::PingResp).await;
    }
}

impl Scene {
    /// Returns the Subscription Identifier, if it has one.
    async fn subscribe(&self, broker: &mut Script, to: impl Into<Subscription>) -> Option<u32> {
        let (granted, request) =
            tokio::join!(self.client.subscribe(to), broker.grant(Reason::SUCCESS));
        granted.unwrap();
        request.properties.subscription_identifier()
    }

    async fn change(&mut self) -> Change {
        soon(self.changes.recv()).await.unwrap()
    }
}

#[tokio::test]
async fn the_first_connection_passes_over_absent_silent_and_unready_members() {
    let ((_closed, absent), (_mute, silent)) = (nobody(), listen().await);
    let (listener, ready) = listen().await;
    let urls = format!("{absent},{silent}, {ready}");
    let options = Options::new().connect_timeout(Duration::from_secs(3600));
    let (connected, _broker) = tokio::join!(soon(options.connect(&urls)), async {
        drop(Script::accept(&listener).await);
        welcome(&listener, true, &[]).await
    });
    assert!(connected.unwrap().0.session_present());
}

#[tokio::test]
async fn failing_to_connect_names_each_address_with_its_cause() {
    let ((_closed, absent), (_mute, silent)) = (nobody(), listen().await);
    let options = Options::new().connect_timeout(Duration::from_millis(500));
    let error = options.connect(&format!("{absent},{silent}")).await;
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains(&format!("{absent}: Connection refused")),
        "{error}"
    );
    assert!(error.contains(&format!("{silent}: no answer")), "{error}");

    let options = options.connect_timeout(Duration::MAX);
    let error = soon(options.connect(&format!("{absent},{absent}"))).await;
    assert!(matches!(error, Err(Error::Unreachable(each)) if each.len() == 2));
}

#[tokio::test]
async fn a_refused_login_is_final_at_first_and_when_reconnecting() {
    let ((listener, first), (_mute, second)) = (listen().await, listen().await);
    let refuse = async |listener| {
        let refusal = connack(Reason::BAD_USER_NAME_OR_PASSWORD);
        Script::accept(listener).await.write(refusal).await;
    };
    let (options, urls) = (Options::new(), format!("{first},{second}"));
    let (connected, ()) = tokio::join!(options.connect(&urls), refuse(&listener));
    assert!(matches!(connected, Err(Error::ConnectionRefused(_))));

    let (scene, _) = begin(Options::new(), &[]).await;
    refuse(&scene.listener).await;
    assert!(matches!(
        soon(scene.client.closed()).await,
        Error::ConnectionRefused(_)
    ));
}

#[tokio::test]
async fn an_ending_that_was_meant_is_final() {
    for reason in [
        Reason::SESSION_TAKEN_OVER,
        Reason::NOT_AUTHORIZED,
        Reason::QUOTA_EXCEEDED,
        Reason::PROTOCOL_ERROR,
    ] {
        let (mut scene, mut broker) = begin(Options::new(), &[]).await;
        broker.write(disconnect(reason)).await;
        let cause = soon(scene.client.closed()).await;
        assert!(matches!(cause, Error::Disconnected(why) if why.reason == reason));
        assert!(scene.changes.try_recv().is_err());
    }
}

#[tokio::test]
async fn unanswered_messages_go_again_in_order_within_the_new_terms() {
    let options = Options::new().session_expiry(Duration::from_secs(60));
    let (mut scene, mut broker) = begin(options, &[Property::AssignedClientIdentifier("c7")]).await;
    let (mut receipts, mut ids, long) = (Vec::new(), Vec::new(), "x".repeat(100));
    for payload in ["0", "1", &long, "3", "4"] {
        let order = Publication::new("t", payload);
        receipts.push(scene.client.send_persistent(&order).await.unwrap());
        ids.push(broker.read_publish().await.id.unwrap());
    }
    broker.write(puback(ids[0])).await;
    broker.write(disconnect(Reason::SERVER_SHUTTING_DOWN)).await;
    assert!(matches!(
        scene.change().await,
        Change::Lost(Error::Disconnected(_))
    ));

    let offer = [Property::ReceiveMaximum(1), Property::MaximumPacketSize(50)];
    let (sent, ()) = tokio::join!(scene.client.publish("t", "later"), async {
        let mut broker = welcome(&scene.listener, true, &offer).await;
        assert!(
            matches!(broker.last(), Packet::Connect(it) if it.client_id == "c7" && !it.clean_start)
        );
        for index in [1, 3, 4] {
            let again = broker.read_publish().await;
            assert_eq!(again.payload, index.to_string().as_bytes());
            assert_eq!((again.id, again.duplicate), (Some(ids[index]), true));
            assert!(broker.stream.try_read(&mut [0]).is_err());
            broker.write(puback(ids[index])).await;
        }
        assert_eq!(broker.read_publish().await.payload, b"later");
    });
    sent.unwrap();
    assert!(matches!(
        receipts.remove(2).await,
        Err(Error::TooLarge { .. })
    ));
    for receipt in receipts {
        assert_eq!(soon(receipt).await, Ok(Reason::SUCCESS));
    }
    assert!(matches!(
        scene.change().await,
        Change::Reconnected {
            session_present: true,
            ..
        }
    ));
}

#[tokio::test]
async fn a_delivery_from_the_old_connection_settles_nothing_on_the_new() {
    let (mut scene, mut broker) = begin(Options::new(), &[]).await;
    broker.write(message(1, b"old")).await;
    drop(broker);
    let mut broker = welcome(&scene.listener, false, &[]).await;
    broker.write(message(1, b"new")).await;
    let (old, new) = (
        next(&mut scene.messages).await,
        next(&mut scene.messages).await,
    );
    scene.client.accept(&old).unwrap();
    scene.client.fail(&new).unwrap();
    assert!(matches!(broker.read().await, Packet::Ack(ack) if ack.reason.is_error()));
}

#[tokio::test]
async fn granted_subscriptions_are_made_again_and_a_refusal_then_is_final() {
    let (mut scene, mut broker) = begin(Options::new(), &[]).await;
    for filter in ["a", "b", "gone"] {
        scene.subscribe(&mut broker, filter).await;
    }
    let barred = scene.client.subscribe("barred");
    assert!(
        tokio::join!(barred, broker.grant(Reason::NOT_AUTHORIZED))
            .0
            .is_err()
    );
    let (left, ()) = tokio::join!(scene.client.unsubscribe("gone"), async {
        let Packet::Unsubscribe(request) = broker.read().await else {
            panic!("no UNSUBSCRIBE")
        };
        let (id, properties, reasons) = (request.id, Properties::default(), &[0]);
        broker
            .write(Packet::UnsubAck(SubAck {
                id,
                properties,
                reasons,
            }))
            .await;
    });
    left.unwrap();
    for (is_kept, handling) in [
        (true, RetainHandling::IfNew),
        (false, RetainHandling::Always),
    ] {
        drop(broker);
        broker = welcome(&scene.listener, is_kept, &[]).await;
        assert!(matches!(scene.change().await, Change::Lost(_)));
        for filter in ["a", "b"] {
            assert!(scene.changes.is_empty());
            let request = broker.grant(Reason::SUCCESS).await;
            let (sent, options) = request.filters.iter().next().unwrap();
            assert_eq!((sent, options.retain_handling), (filter, handling));
        }
        let change = scene.change().await;
        assert!(
            matches!(change, Change::Reconnected { session_present, .. } if session_present == is_kept)
        );
    }
    drop(broker);
    let mut broker = welcome(&scene.listener, false, &[]).await;
    broker.grant(Reason::NOT_AUTHORIZED).await;
    let cause = soon(scene.client.closed()).await;
    assert!(matches!(cause, Error::NotRenewed { filter, .. } if filter == "a"));
}

#[tokio::test]
async fn a_replay_goes_on_after_its_last_position_and_ends_where_it_has_none() {
    let (scene, mut broker) = begin(Options::new(), &[]).await;
    let replay = Subscription::native("t").replay("15m");
    let number = scene.subscribe(&mut broker, replay.clone()).await.unwrap();
    let deliver = async |broker: &mut Script, position: Option<&str>| {
        let position = position.map(|it| Property::User(("topicmesh-position", it)));
        let mut list = PropertyList::from_iter(position);
        list.push(Property::SubscriptionIdentifier(number));
        let publish = Publish {
            topic: "t",
            properties: list.as_properties(),
            ..Publish::default()
        };
        broker.write(Packet::Publish(publish)).await;
    };
    deliver(&mut broker, Some("41")).await;
    broker.write(message(0, b"for another subscription")).await;
    drop(broker);
    let mut broker = welcome(&scene.listener, false, &[]).await;
    let since = Property::User(("topicmesh-replay", "41"));
    assert!(
        broker
            .grant(Reason::SUCCESS)
            .await
            .properties
            .iter()
            .any(|it| it == since)
    );
    deliver(&mut broker, None).await;
    drop(broker);
    assert!(matches!(
        soon(scene.client.closed()).await,
        Error::ReplayCut { .. }
    ));

    let (scene, mut broker) = begin(Options::new(), &[]).await;
    scene.subscribe(&mut broker, replay).await;
    drop(broker);
    assert!(matches!(
        soon(scene.client.closed()).await,
        Error::ReplayCut { .. }
    ));
}

#[tokio::test]
async fn a_request_in_flight_is_interrupted_and_the_next_uses_the_new_inbox() {
    let (scene, mut broker) = begin(Options::new(), &[Property::ResponseInformation("old")]).await;
    let question = Publication::new("t", "");
    let (reply, ()) = tokio::join!(scene.client.request(&question, PATIENCE), async move {
        broker.grant(Reason::SUCCESS).await;
        broker.read_publish().await;
    });
    assert_eq!(reply.unwrap_err(), Error::Interrupted);
    let (reply, _broker) = tokio::join!(scene.client.request(&question, PATIENCE), async {
        let offer = [Property::ResponseInformation("new")];
        let mut broker = welcome(&scene.listener, false, &offer).await;
        let renewal = broker.grant(Reason::SUCCESS).await;
        assert_eq!(renewal.filters.iter().next().unwrap().0, "new/#");
        let request = broker.read_publish().await;
        let topic = &request.properties.response_topic().unwrap().to_owned();
        broker
            .write(Packet::Publish(Publish {
                topic,
                ..Publish::default()
            }))
            .await;
        broker
    });
    assert!(reply.unwrap().topic().starts_with("new/"));
}

#[tokio::test]
async fn a_flush_tells_once_of_direct_messages_that_may_be_lost() {
    let (scene, mut broker) = begin(Options::new(), &[]).await;
    scene.client.publish("t", "in doubt").await.unwrap();
    for outcome in [Err(Error::Unconfirmed), Ok(())] {
        let flushed;
        (flushed, broker) = tokio::join!(soon(scene.client.flush()), async {
            while broker.read().await != Packet::PingReq {}
            drop(broker);
            let mut broker = welcome(&scene.listener, false, &[]).await;
            broker.pong().await;
            broker
        });
        assert_eq!(flushed, outcome);
    }
}

#[tokio::test]
async fn reconnecting_ends_at_its_timeout_or_when_the_program_leaves() {
    let options = Options::new().reconnect_timeout(Duration::from_millis(200));
    let (scene, broker) = begin(options, &[]).await;
    let order = Publication::new("t", "");
    let receipt = scene.client.send_persistent(&order).await.unwrap();
    drop((broker, scene.listener));
    assert!(matches!(soon(receipt).await, Err(Error::GaveUp { .. })));

    let (mut scene, _) = begin(Options::new().reconnect_timeout(Duration::MAX), &[]).await;
    scene.change().await;
    assert!(matches!(
        soon(scene.client.disconnect()).await,
        Err(Error::Lost(_))
    ));
}

#[tokio::test]
async fn a_broker_that_drops_every_connection_is_given_up() {
    let options = Options::new().reconnect_timeout(Duration::from_millis(300));
    let (scene, _) = begin(options, &[]).await;
    let dropping = async {
        loop {
            welcome(&scene.listener, false, &[]).await;
        }
    };
    tokio::select! {
        biased;
        cause = soon(scene.client.closed()) => assert!(matches!(cause, Error::Lost(_) | Error::GaveUp { .. })),
        () = dropping => {}
    }
}

#[tokio::test]
async fn a_member_that_holds_back_is_kept_and_a_silent_one_is_left() {
    let ((first, a), (second, b)) = (listen().await, listen().await);
    let (options, mut changes) = watched(Options::new().client_id("c").keep_alive(Duration::ZERO));
    let urls = format!("{a},{b}");
    let (connected, _stalled) = tokio::join!(options.connect(&urls), welcome(&first, false, &[]));
    let (client, order) = (connected.unwrap().0, Publication::new("t", ""));
    let receipt = client.send_persistent(&order).await.unwrap();
    for _ in 0..2 {
        let probe = welcome(&first, false, &[]).await;
        assert!(matches!(probe.last(), Packet::Connect(it) if it.client_id.is_empty()));
        assert!(changes.is_empty());
    }
    let mut broker = welcome(&second, false, &[]).await;
    let id = broker.read_publish().await.id.unwrap();
    broker.write(puback(id)).await;
    assert_eq!(soon(receipt).await, Ok(Reason::SUCCESS));
    assert!(matches!(
        changes.try_recv(),
        Ok(Change::Lost(Error::Silent(_)))
    ));
}

#[tokio::test]
async fn a_take_over_by_the_clients_own_late_attempt_is_not_final() {
    let ((first, a), (second, b)) = (listen().await, listen().await);
    let (options, urls) = (Options::new().client_id("c"), format!("{a},{b}"));
    let (connected, mut late, mut broker) = tokio::join!(
        options.connect(&urls),
        Script::accept(&first),
        welcome(&second, false, &[])
    );
    let (client, mut messages) = connected.unwrap();
    broker.write(message(0, b"last")).await;
    broker.write(disconnect(Reason::SESSION_TAKEN_OVER)).await;
    next(&mut messages).await;
    late.write(connack(Reason::SUCCESS)).await;

    let mut broker = welcome(&second, false, &[]).await;
    assert!(client.closed().now_or_never().is_none());
    broker.write(disconnect(Reason::SESSION_TAKEN_OVER)).await;
    assert!(matches!(
        soon(client.closed()).await,
        Error::Disconnected(_)
    ));
}
