//! Opening, keeping and ending a connection.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use topicmesh_client::{Error, Options, Publication, Reason, Subscription, Verdict};
use topicmesh_mqtt::{ConnAck, Disconnect, Packet, Property};

use crate::script::{answer, because, connect, encoded, listen, message};
use crate::{next, soon};

#[tokio::test]
async fn the_options_reach_the_broker_and_its_session_comes_back() {
    let options = Options::new()
        .client_id("till-7")
        .user("ann")
        .password("secret")
        .clean_start(false)
        .session_expiry(Duration::from_millis(1500))
        .receive_maximum(7.try_into().unwrap());
    assert!(!format!("{options:?}").contains("secret"));
    let (connected, broker) = answer(
        options,
        ConnAck {
            session_present: true,
            ..ConnAck::default()
        },
    )
    .await;
    assert!(connected.unwrap().0.session_present());
    let Packet::Connect(sent) = broker.last() else {
        panic!("no CONNECT")
    };
    assert_eq!((sent.client_id, sent.clean_start), ("till-7", false));
    assert_eq!(
        (sent.user_name, sent.password),
        (Some("ann"), Some(&b"secret"[..]))
    );
    assert_eq!(sent.properties.session_expiry_interval(), Some(2));
    assert_eq!(sent.properties.receive_maximum(), Some(7));
}

#[tokio::test]
async fn a_refused_login_carries_the_brokers_words() {
    let (reason, why) = (Reason::NOT_AUTHORIZED, because("who are you?"));
    let connack = ConnAck {
        reason,
        properties: why.as_properties(),
        ..ConnAck::default()
    };
    let explanation = Some("who are you?".into());
    let (connected, _broker) = answer(Options::new(), connack).await;
    assert_eq!(
        connected.unwrap_err(),
        Error::ConnectionRefused(Verdict {
            reason,
            explanation
        })
    );
}

#[tokio::test]
async fn connecting_to_a_port_that_never_answers_times_out() {
    let (_listener, url) = listen().await;
    let options = Options::new().connect_timeout(Duration::from_millis(20));
    let error = soon(options.connect(&url)).await.unwrap_err();
    assert!(
        error.to_string().contains("no answer came within 20ms"),
        "{error}"
    );
}

#[tokio::test]
async fn what_the_broker_does_not_offer_is_refused_without_harm() {
    let offer = [
        Property::MaximumQoS(0),
        Property::RetainAvailable(false),
        Property::MaximumPacketSize(16),
    ];
    let (client, _, mut broker) = connect(Options::new(), &offer).await;
    let plain = Publication::new("t", "0123456789");
    assert_eq!(
        client.send_persistent(&plain).await.unwrap_err(),
        Error::PersistenceUnavailable
    );
    assert_eq!(
        client.subscribe(Subscription::queue("q")).await,
        Err(Error::PersistenceUnavailable)
    );
    assert_eq!(
        client.send(&plain.clone().retain(true)).await,
        Err(Error::RetainUnavailable)
    );
    assert_eq!(
        client.publish("t", "0123456789a").await,
        Err(Error::TooLarge {
            bytes: 17,
            limit: 16
        })
    );
    assert!(matches!(
        client.subscribe("a/filter/too/long").await,
        Err(Error::TooLarge { .. })
    ));
    assert_eq!(
        client.request(&plain, crate::PATIENCE).await.unwrap_err(),
        Error::NoInbox
    );
    let long = "x".repeat(70_000);
    for unfit in [
        plain.clone().content_type("a\nb"),
        plain.clone().correlation_id(&long),
    ] {
        assert!(matches!(
            client.send(&unfit).await,
            Err(Error::Field { .. })
        ));
    }
    client.send(&plain).await.unwrap();
    assert_eq!(broker.read_publish().await.payload, b"0123456789");
}

#[tokio::test]
async fn a_broker_that_ignores_pings_is_given_up_at_its_own_keep_alive() {
    let options = Options::new().keep_alive(Duration::from_secs(3600));
    let (client, _, mut broker) = connect(options, &[Property::ServerKeepAlive(1)]).await;
    assert_eq!(broker.read().await, Packet::PingReq);
    assert_eq!(
        soon(client.closed()).await,
        Error::Silent(Duration::from_secs(1))
    );
}

#[tokio::test]
async fn a_client_that_has_stopped_reading_keeps_the_connection_alive() {
    let options = Options::new()
        .keep_alive(Duration::from_secs(1))
        .backlog_limit(1);
    let (_client, mut messages, mut broker) = connect(options, &[]).await;
    broker.write(message(0, b"fills the backlog")).await;
    for _ in 0..4 {
        assert_eq!(broker.read().await, Packet::PingReq);
        broker.write(Packet::PingResp).await;
    }
    assert_eq!(next(&mut messages).await.payload(), b"fills the backlog");
}

#[tokio::test]
async fn disconnecting_reports_that_the_broker_ended_it_first() {
    let (client, mut messages, mut broker) = connect(Options::new(), &[]).await;
    let (reason, why) = (Reason::QUOTA_EXCEEDED, because("too much"));
    let end = Packet::Disconnect(Disconnect {
        reason,
        properties: why.as_properties(),
    });
    let last_words = [encoded(message(0, b"last")), encoded(end)].concat();
    broker.stream.write_all(&last_words).await.unwrap();

    let cause = Error::Disconnected(Verdict {
        reason,
        explanation: Some("too much".into()),
    });
    assert_eq!(next(&mut messages).await.payload(), b"last");
    assert_eq!(messages.recv().await.unwrap_err(), cause);
    assert_eq!(client.disconnect().await, Err(cause));
}

#[tokio::test]
async fn disconnecting_fails_if_the_broker_hangs_up_before_reading_everything() {
    let (client, _, broker) = connect(Options::new(), &[]).await;
    client.publish("t", "unread").await.unwrap();
    drop(broker);
    assert!(matches!(
        soon(client.disconnect()).await,
        Err(Error::Lost(_))
    ));
}

#[tokio::test]
async fn a_malformed_packet_ends_the_connection() {
    for bytes in [
        &[0x30, 0x01, 0x00][..],
        &[0x30, 0xff, 0xff, 0xff, 0xff],
        &[0x40, 0x02, 0x00, 0x09],
    ] {
        let (client, _, mut broker) = connect(Options::new(), &[]).await;
        broker.stream.write_all(bytes).await.unwrap();
        assert!(matches!(soon(client.closed()).await, Error::Protocol(_)));
    }
}

#[tokio::test]
async fn an_answer_behind_unread_messages_still_arrives() {
    let (client, mut messages, mut broker) = connect(Options::new(), &[]).await;
    let (flushed, ()) = tokio::join!(soon(client.flush()), async {
        assert_eq!(broker.read().await, Packet::PingReq);
        for number in 0..64 {
            broker.write(message(0, &vec![number; 128 * 1024])).await;
        }
        broker.write(Packet::PingResp).await;
    });
    flushed.unwrap();
    for number in 0..64 {
        assert_eq!(next(&mut messages).await.payload()[0], number);
    }
}

#[tokio::test]
async fn a_call_fails_rather_than_hold_messages_without_limit() {
    let limit = 100_000;
    let (client, mut messages, mut broker) =
        connect(Options::new().backlog_limit(limit), &[]).await;
    let flood = encoded(message(0, &[7; 1000]));
    let (flushed, ()) = tokio::join!(soon(client.flush()), async {
        while soon(broker.stream.write_all(&flood)).await.is_ok() {}
    });
    assert_eq!(flushed, Err(Error::Backlog { limit }));
    assert_eq!(next(&mut messages).await.payload(), [7; 1000]);
}
