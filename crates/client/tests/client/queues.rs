//! What the client puts on the wire for queues, and reads from it.

use std::time::Duration;

use topicmesh_client::{DeadLetter, Error, Options, Publication, Reason, Subscription};
use topicmesh_mqtt::{Packet, Properties, Property, PropertyList, Publish, QoS, SubAck};

use crate::script::{connect, message};
use crate::{next, soon};

fn user_properties(properties: Properties<'_>) -> Vec<(&str, &str)> {
    let pairs = properties.iter().filter_map(|property| match property {
        Property::User(pair) => Some(pair),
        _ => None,
    });
    pairs.collect()
}

#[tokio::test]
async fn a_queue_is_consumed_at_qos_1_with_its_options() {
    let (client, _, mut broker) = connect(Options::new(), &[]).await;
    for (subscription, filter, property) in [
        (Subscription::queue("eu/audit"), "$queue/eu/audit", None),
        (
            Subscription::queue("#DEAD_MSG_QUEUE").selector("size > 2"),
            "$queue/%23DEAD_MSG_QUEUE",
            Some(("topicmesh-selector", "size > 2")),
        ),
        (
            Subscription::temporary_queue("answers"),
            "$queue/answers",
            Some(("topicmesh-temporary", "true")),
        ),
    ] {
        let (granted, ()) = tokio::join!(soon(client.subscribe(subscription)), async {
            let Packet::Subscribe(request) = broker.read().await else {
                panic!("no SUBSCRIBE")
            };
            let (sent, options) = request.filters.iter().next().unwrap();
            assert_eq!((sent, options.qos), (filter, QoS::AtLeastOnce));
            assert_eq!(user_properties(request.properties), property.as_slice());
            let suback = SubAck {
                id: request.id,
                properties: Properties::default(),
                reasons: &[1],
            };
            broker.write(Packet::SubAck(suback)).await;
        });
        assert_eq!(granted, Ok(Reason::GRANTED_QOS_1));
    }
}

#[tokio::test]
async fn handling_travels_as_user_properties() {
    let (client, _, mut broker) = connect(Options::new(), &[]).await;
    let order = Publication::to_queue("orders", "beer")
        .priority(9)
        .delay(Duration::from_micros(1_500_001))
        .partition_key("ottawa")
        .message_id("order-7");
    client.send(&order).await.unwrap();
    let sent = broker.read_publish().await;
    assert_eq!(sent.topic, "$queue/orders");
    assert_eq!(
        user_properties(sent.properties),
        [
            ("topicmesh-priority", "9"),
            ("topicmesh-delay", "1501"),
            ("topicmesh-partition-key", "ottawa"),
            ("topicmesh-message-id", "order-7"),
        ]
    );
    let refused = client.send(&order.priority(10)).await;
    assert!(matches!(
        refused,
        Err(Error::Field {
            name: "priority",
            ..
        })
    ));
}

#[tokio::test]
async fn a_message_tells_its_history() {
    let (_client, mut messages, mut broker) = connect(Options::new(), &[]).await;
    broker.write(message(1, b"new")).await;
    let new = next(&mut messages).await;
    assert_eq!((new.delivery_count(), new.is_redelivered()), (1, false));
    assert_eq!(new.dead_letter(), None);

    let history = [
        ("topicmesh-delivery-count", "3"),
        ("topicmesh-dead-reason", "rejected"),
        ("topicmesh-dead-queue", "orders"),
    ];
    let history = PropertyList::from_iter(history.map(Property::User));
    let publish = Publish {
        topic: "$queue/orders",
        properties: history.as_properties(),
        ..Publish::default()
    };
    broker.write(Packet::Publish(publish)).await;
    let old = next(&mut messages).await;
    assert_eq!(old.topic(), "#P2P/QUE/orders");
    assert_eq!((old.delivery_count(), old.is_redelivered()), (3, true));
    let (reason, queue) = ("rejected", "orders");
    assert_eq!(old.dead_letter(), Some(DeadLetter { reason, queue }));
}
