//! QoS 1 in both directions.

use std::num::NonZeroU16;

use futures_util::FutureExt;
use topicmesh_client::{Error, Options, Publication, Reason, Verdict};
use topicmesh_mqtt::{Ack, AckKind, Packet, Property, QoS};

use crate::script::{because, connect, message};
use crate::{next, soon};

fn puback(id: NonZeroU16, reason: Reason) -> Ack<'static> {
    Ack::new(AckKind::PubAck, id, reason)
}

#[tokio::test]
async fn pipelined_messages_keep_to_the_window_and_each_learns_its_outcome() {
    let (client, _, mut broker) = connect(Options::new(), &[Property::ReceiveMaximum(2)]).await;
    let order = Publication::new("#P2P/QUE/orders", "beer").retain(true);
    let first = client.send_persistent(&order).await.unwrap();
    let second = client.send_persistent(&order).await.unwrap();
    assert!(client.send_persistent(&order).now_or_never().is_none());

    let sent = broker.read_publish().await;
    assert_eq!(
        (sent.topic, sent.qos, sent.retain),
        ("$queue/orders", QoS::AtLeastOnce, true)
    );
    let ids = [sent.id.unwrap(), broker.read_publish().await.id.unwrap()];
    let (reason, why) = (Reason::QUOTA_EXCEEDED, because("orders is full"));
    broker
        .write(Packet::Ack(puback(ids[0], Reason::NO_MATCHING_SUBSCRIBERS)))
        .await;
    broker
        .write(Packet::Ack(Ack {
            properties: why.as_properties(),
            ..puback(ids[1], reason)
        }))
        .await;

    let third = soon(client.send_persistent(&order)).await.unwrap();
    assert_eq!(soon(first).await, Ok(Reason::NO_MATCHING_SUBSCRIBERS));
    let explanation = Some("orders is full".into());
    assert_eq!(
        soon(second).await,
        Err(Error::Refused(Verdict {
            reason,
            explanation
        }))
    );
    drop(broker);
    assert!(matches!(soon(third).await, Err(Error::Lost(_))));
}

#[tokio::test]
async fn disconnecting_waits_for_the_last_receipt() {
    let (client, _, mut broker) = connect(Options::new(), &[]).await;
    let receipt = client
        .send_persistent(&Publication::new("t", ""))
        .await
        .unwrap();
    let (ended, ()) = tokio::join!(soon(client.disconnect()), async {
        let id = broker.read_publish().await.id.unwrap();
        assert_eq!(broker.read().await, Packet::PingReq);
        broker.write(Packet::PingResp).await;
        // A second flush makes a round trip, in which a hasty DISCONNECT would have been sent.
        let (flushed, ()) = tokio::join!(client.flush(), async {
            assert_eq!(broker.read().await, Packet::PingReq);
            broker.write(Packet::PingResp).await;
        });
        flushed.unwrap();
        broker.write(Packet::Ack(puback(id, Reason::SUCCESS))).await;
        assert!(matches!(broker.read().await, Packet::Disconnect(_)));
        drop(broker);
    });
    assert_eq!((ended, receipt.await), (Ok(()), Ok(Reason::SUCCESS)));
}

#[tokio::test]
async fn settlements_reach_the_broker_once_and_in_the_order_of_delivery() {
    let (client, mut messages, mut broker) = connect(Options::new(), &[]).await;
    let settled = |id: u16, reason| Packet::Ack(puback(id.try_into().unwrap(), reason));
    broker.write(message(5, b"good")).await;
    broker.write(message(6, b"bad")).await;
    let (good, bad) = (next(&mut messages).await, next(&mut messages).await);
    assert!(client.reject(&bad, Reason::BANNED).is_err());
    client.reject(&bad, Reason::PAYLOAD_FORMAT_INVALID).unwrap();
    client.accept(&good).unwrap();
    assert_eq!(broker.read().await, settled(5, Reason::SUCCESS));
    assert_eq!(
        broker.read().await,
        settled(6, Reason::PAYLOAD_FORMAT_INVALID)
    );

    broker
        .write(message(5, b"another with the same identifier"))
        .await;
    let another = next(&mut messages).await;
    client.accept(&good).unwrap();
    assert!(client.reject(&another, Reason::UNSPECIFIED_ERROR).is_err());
    client.fail(&another).unwrap();
    assert_eq!(broker.read().await, settled(5, Reason::UNSPECIFIED_ERROR));
}
