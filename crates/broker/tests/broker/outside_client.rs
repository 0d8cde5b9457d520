//! rumqttc and fe2o3-amqp, which share no code with the broker.

use std::iter::from_fn;

use rumqttc::v5;

use crate::client::PATIENCE;
use crate::node::Node;

#[test]
fn rumqttc_publishes_and_subscribes_in_mqtt_3() {
    use rumqttc::{Client, Event, MqttOptions, Packet, QoS};

    let node = Node::start();
    let (client, mut connection) =
        Client::new(MqttOptions::new("old", "127.0.0.1", node.address.port()), 8);
    client.subscribe("orders/+", QoS::AtMostOnce).unwrap();
    client
        .publish("orders/beer", QoS::AtMostOnce, false, "two")
        .unwrap();
    let mut events = from_fn(|| Some(connection.recv_timeout(PATIENCE).unwrap().unwrap()));
    let message = events
        .find_map(|event| match event {
            Event::Incoming(Packet::Publish(message)) => Some(message),
            _ => None,
        })
        .unwrap();
    assert_eq!(
        (&*message.topic, &*message.payload),
        ("orders/beer", &b"two"[..])
    );
}

#[test]
fn rumqttc_gets_its_properties_back_in_mqtt_5() {
    use v5::mqttbytes::QoS;
    use v5::mqttbytes::v5::{Packet, PublishProperties};
    use v5::{Client, Event, MqttOptions};

    let node = Node::start();
    let properties = PublishProperties {
        content_type: Some("text/plain".into()),
        response_topic: Some("answers".into()),
        correlation_data: Some("7".into()),
        user_properties: vec![("k".into(), "v".into())],
        ..PublishProperties::default()
    };
    let (client, mut connection) =
        Client::new(MqttOptions::new("new", "127.0.0.1", node.address.port()), 8);
    client
        .subscribe("$share/g/$native/orders/be*", QoS::AtMostOnce)
        .unwrap();
    client
        .publish_with_properties(
            "orders/beer",
            QoS::AtMostOnce,
            false,
            "two",
            properties.clone(),
        )
        .unwrap();
    let mut events = from_fn(|| Some(connection.recv_timeout(PATIENCE).unwrap().unwrap()));
    let message = events
        .find_map(|event| match event {
            Event::Incoming(Packet::Publish(message)) => Some(message),
            _ => None,
        })
        .unwrap();
    assert_eq!(
        (&*message.topic, &*message.payload),
        (&b"orders/beer"[..], &b"two"[..])
    );
    assert_eq!(message.properties, Some(properties));
}

#[test]
fn fe2o3_amqp_sends_and_receives_through_a_queue() {
    use fe2o3_amqp::{Connection, Receiver, Sender, Session};

    let node = Node::with_queue(serde_json::json!({}));
    let exchange = async {
        let url = format!("amqp://{}", node.amqp);
        let mut connection = Connection::open("app", &*url).await.unwrap();
        let mut session = Session::begin(&mut connection).await.unwrap();
        let mut sender = Sender::attach(&mut session, "out", "topic://t")
            .await
            .unwrap();
        let mut receiver = Receiver::attach(&mut session, "in", "q").await.unwrap();
        assert!(sender.send("two").await.unwrap().is_accepted());
        let delivery = receiver.recv::<String>().await.unwrap();
        assert_eq!(delivery.body(), "two");
        receiver.accept(&delivery).await.unwrap();
        sender.close().await.unwrap();
        receiver.close().await.unwrap();
        session.end().await.unwrap();
        connection.close().await.unwrap();
    };
    let bounded = async { tokio::time::timeout(PATIENCE, exchange).await };
    node.runtime.block_on(bounded).unwrap();
    assert_eq!(node.status("q").messages, 0);
}
