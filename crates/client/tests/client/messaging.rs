//! Against topicmesh itself. Stopping it blocks until clients hang up, so they need another thread.

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use topicmesh_broker::{Admin, Broker, Listener, Settings, Shards};
use topicmesh_client::{
    Client, Error, Event, Messages, Options, Publication, Reason, Subscription,
};
use topicmesh_resource::Source;

use crate::{PATIENCE, next, soon};

struct Running {
    tcp: String,
    websocket: String,
    admin: Admin,
    shards: Shards,
    _data: TempDir,
}

fn start() -> Running {
    let bind = || Listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (mqtt, http) = (bind(), bind());
    let (tcp, websocket) = (
        format!("mqtt://{}", mqtt.address()),
        format!("http://{}", http.address()),
    );
    let data = TempDir::new().unwrap();
    let settings = Settings {
        data_dir: data.path().into(),
        ..Settings::default()
    };
    let (broker, shards) = Broker::start(settings).unwrap();
    let token = topicmesh_http::AdminToken::load_or_create(data.path()).unwrap();
    tokio::spawn(topicmesh_http::serve(
        [http],
        broker.clone(),
        Vec::new(),
        token,
    ));
    let admin = broker.admin();
    tokio::spawn(async move { broker.serve_mqtt(mqtt).await });
    Running {
        admin,
        tcp,
        websocket,
        shards,
        _data: data,
    }
}

async fn connect(url: &str) -> (Client, Messages) {
    Options::new().connect(url).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_keeps_its_properties() {
    let broker = start();
    let (client, mut messages) = connect(&broker.tcp).await;
    client.subscribe("orders/be*/>").await.unwrap();
    let order = Publication::new("orders/beer/placed", "two")
        .content_type("text/plain")
        .time_to_live(Duration::from_secs(60))
        .reply_to("#P2P/QUE/answers")
        .correlation_id(&[0, 255])
        .user_property("a", "1")
        .user_property("a", "2");
    client.send(&order).await.unwrap();
    let message = next(&mut messages).await;
    assert_eq!(
        (message.topic(), message.payload()),
        ("orders/beer/placed", &b"two"[..])
    );
    assert_eq!(message.content_type(), Some("text/plain"));
    assert_eq!(message.time_to_live(), Some(Duration::from_secs(60)));
    assert_eq!(message.reply_to(), Some("#P2P/QUE/answers"));
    assert_eq!(message.correlation_id(), Some(&[0, 255][..]));
    assert!(message.user_properties().eq([("a", "1"), ("a", "2")]));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_syntax_has_its_own_rest_wildcard_and_unsubscribing_ends_delivery() {
    let broker = start();
    let (client, mut messages) = connect(&broker.tcp).await;
    client.subscribe("native/>").await.unwrap();
    client
        .subscribe(Subscription::mqtt("mqtt/#"))
        .await
        .unwrap();
    client.subscribe("gone/*").await.unwrap();
    assert_eq!(client.unsubscribe("gone/*").await, Ok(Reason::SUCCESS));
    assert_eq!(
        client.unsubscribe("gone/*").await,
        Ok(Reason::NO_SUBSCRIPTION_EXISTED)
    );
    for topic in ["gone/a", "native", "mqtt", "native/a"] {
        client.publish(topic, "").await.unwrap();
    }
    assert_eq!(next(&mut messages).await.topic(), "mqtt");
    assert_eq!(next(&mut messages).await.topic(), "native/a");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_of_mixed_sizes_arrives_whole_and_in_order_over_each_transport() {
    const COUNT: usize = 20_000;
    let payload = |number: usize| {
        number
            .to_le_bytes()
            .repeat(if number % 5000 == 7 { 100_000 } else { 1 })
    };
    let broker = start();
    for (from, to) in [
        (&broker.tcp, &broker.websocket),
        (&broker.websocket, &broker.tcp),
    ] {
        let ((publisher, _), (subscriber, mut messages)) = (connect(from).await, connect(to).await);
        subscriber.subscribe("stream").await.unwrap();
        let publishing = tokio::spawn(async move {
            for number in 0..COUNT {
                publisher.publish("stream", payload(number)).await?;
            }
            publisher.disconnect().await
        });
        for number in 0..COUNT {
            assert!(
                next(&mut messages).await.payload() == payload(number),
                "message {number}"
            );
        }
        soon(publishing).await.unwrap().unwrap();
        soon(subscriber.disconnect()).await.unwrap();
        assert!(messages.recv().await.unwrap().is_none());
        assert_eq!(subscriber.publish("stream", "").await, Err(Error::Closed));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_subscription_says_why() {
    let broker = start();
    let (client, _) = connect(&broker.tcp).await;
    let Err(Error::Refused(verdict)) = client.subscribe("#P2P/>").await else {
        panic!("not refused")
    };
    assert_eq!(verdict.reason, Reason::NOT_AUTHORIZED);
    assert!(verdict.explanation.unwrap().contains("inbox"));
}

#[tokio::test(flavor = "multi_thread")]
async fn broker_events_arrive_in_native_spelling() {
    let broker = start();
    let (monitor, mut events) = connect(&broker.tcp).await;
    monitor.subscribe("#LOG/>").await.unwrap();
    let _newcomer = connect(&broker.tcp).await;
    assert!(next(&mut events).await.topic().starts_with("#LOG/"));
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_requests_each_get_their_own_reply() {
    let broker = start();
    let ((asker, mut inbox), (responder, mut requests)) =
        (connect(&broker.websocket).await, connect(&broker.tcp).await);
    responder.subscribe("echo").await.unwrap();
    let words = ["one", "two", "three"];
    let ask = async |word| {
        asker
            .request(
                &Publication::new("echo", word).correlation_id(word),
                PATIENCE,
            )
            .await
    };
    let (replies, ()) = tokio::join!(join_all(words.map(ask)), async {
        let received = [
            next(&mut requests).await,
            next(&mut requests).await,
            next(&mut requests).await,
        ];
        for request in received.iter().rev() {
            responder.reply(request, request.payload()).await.unwrap();
            responder
                .reply(request, "a second reply, which is discarded")
                .await
                .unwrap();
        }
    });
    for (reply, word) in replies.into_iter().zip(words.map(str::as_bytes)) {
        let reply = reply.unwrap();
        assert_eq!(
            (reply.payload(), reply.correlation_id()),
            (word, Some(word))
        );
    }
    let note = format!("{}/note", asker.inbox().unwrap());
    responder.publish(&note, "").await.unwrap();
    assert_eq!(next(&mut inbox).await.topic(), note);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_nobody_answers_times_out() {
    let broker = start();
    let (client, _) = connect(&broker.tcp).await;
    let time = Duration::from_millis(20);
    let outcome = client.request(&Publication::new("nobody", ""), time).await;
    assert_eq!(outcome.unwrap_err(), Error::NoReply(time));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_will_is_published_on_a_drop_but_not_on_a_disconnect() {
    let broker = start();
    let (watcher, mut messages) = connect(&broker.tcp).await;
    watcher.subscribe("status").await.unwrap();
    let with_will = async |text| {
        let options = Options::new().will(&Publication::new("status", text));
        options.connect(&broker.tcp).await.unwrap().0
    };
    soon(with_will("withdrawn").await.disconnect())
        .await
        .unwrap();
    with_will("dropped")
        .await
        .publish("status", "still sent")
        .await
        .unwrap();
    assert_eq!(next(&mut messages).await.payload(), b"still sent");
    assert_eq!(next(&mut messages).await.payload(), b"dropped");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopping_broker_is_reported_over_each_transport() {
    let broker = start();
    let options = Options::new().reconnect_timeout(Duration::ZERO);
    let clients = [
        options.connect(&broker.tcp).await.unwrap().0,
        options.connect(&broker.websocket).await.unwrap().0,
    ];
    drop(broker.shards);
    for client in clients {
        let cause = soon(client.closed()).await;
        assert!(
            matches!(&cause, Error::Disconnected(why) if why.reason == Reason::SERVER_SHUTTING_DOWN),
            "{cause}"
        );
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Placed {
    crates: i32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    area: String,
    store: u32,
}

impl Event for Placed {
    const NAME: &str = "placed";
    type Fields = Place;
}

#[tokio::test(flavor = "multi_thread")]
async fn events_are_sent_and_received_as_types() {
    let (broker, schema) = (start(), r#"{"properties": {"crates": {"minimum": 1}}}"#);
    let catalog = json!({
        "domain": [{"name": "orders", "owner": "shop", "prefix": "orders"}],
        "event": [{"name": "placed", "domain": "orders", "topic": "orders/{area}/{store}", "schema_content": schema}],
    });
    broker
        .admin
        .apply(
            serde_json::from_value(catalog).unwrap(),
            Source::Api,
            false,
            false,
        )
        .await
        .unwrap();
    let (client, mut messages) = connect(&broker.tcp).await;
    client
        .subscribe(
            Subscription::event::<Placed>()
                .field("area", "a b+*")
                .field("store", 7),
        )
        .await
        .unwrap();
    client.subscribe("other").await.unwrap();
    let place = |store| Place {
        area: "a b+c&d".into(),
        store,
    };
    let publish = async |store, crates| {
        client
            .publish_event(&place(store), &Placed { crates })
            .await?
            .await
    };
    assert!(
        publish(7, 0)
            .await
            .unwrap_err()
            .to_string()
            .contains("/crates")
    );
    publish(8, 1).await.unwrap();
    publish(7, 2).await.unwrap();
    client.publish("other", "{}").await.unwrap();
    assert_eq!(
        next(&mut messages).await.event(),
        Ok(Some((place(7), Placed { crates: 2 })))
    );
    assert_eq!(next(&mut messages).await.event::<Placed>(), Ok(None));
}
