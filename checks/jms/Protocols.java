import java.util.Arrays;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.Topic;

/** JMS with MQTT and HTTP clients. */
final class Protocols {
    private static final String QUEUE = "$queue/";

    private Protocols() {}

    public static void mqttReadsATextMessage(Scene scene) throws Exception {
        Queue queue = scene.queue();
        Message message = scene.sending().createTextMessage("two crates");
        message.setJMSCorrelationID("order-7");
        message.setJMSReplyTo(scene.sending().createTopic("answers/7"));
        message.setIntProperty("crateCount", 2);
        scene.sending().createProducer(queue).send(message, DeliveryMode.PERSISTENT, 7, 600_000);
        String[] got = read(scene, queue, "%p|%D|%R|%E|%P").split("\\|");
        Expect.equal(List.of("two crates", "order-7", "answers/7"), List.of(got).subList(0, 3));
        Expect.that(Math.abs(Integer.parseInt(got[3]) - 570) <= 30, got[3] + " s is what is left of 600");
        Expect.that(List.of(got[4].split(" ")).containsAll(
                List.of("crateCount:2", "topicmesh-priority:7", "topicmesh-label:" + message.getJMSMessageID())),
                got[4] + " has the property, priority and id");
    }

    public static void mqttReadsAMapAsJson(Scene scene) throws Exception {
        Queue queue = scene.queue();
        MapMessage message = scene.sending().createMapMessage();
        message.setInt("crates", 2);
        scene.send(queue, message);
        Expect.equal("{\"crates\":2}", read(scene, queue, "%p"));
    }

    private static String read(Scene scene, Queue queue, String format) throws Exception {
        return scene.broker.mosquitto("mosquitto_sub", "-t", QUEUE + queue.getQueueName(), "-C", "1", "-F", format);
    }

    public static void mqttSendsTextAndBytes(Scene scene) throws Exception {
        Topic topic = scene.topic();
        MessageConsumer consumer = scene.session().createConsumer(topic, "Area = 'ottawa' OR JMSPriority = 4");
        scene.broker.mosquitto("mosquitto_pub", "-t", topic.getTopicName(), "-m", "two crates",
                "-D", "publish", "payload-format-indicator", "1",
                "-D", "publish", "correlation-data", "order-7",
                "-D", "publish", "response-topic", "answers/7",
                "-D", "publish", "message-expiry-interval", "600",
                "-D", "publish", "user-property", "Area", "ottawa",
                "-D", "publish", "user-property", "topicmesh-priority", "7");
        expectOrder(scene, topic, consumer);
        scene.broker.mosquitto("mosquitto_pub", "-t", topic.getTopicName(), "-m", "raw");
        Expect.equal(3L, ((BytesMessage) Expect.message(consumer)).getBodyLength());
    }

    public static void httpSendsToTopicsAndQueues(Scene scene) throws Exception {
        Topic topic = scene.topic();
        Queue queue = scene.queue();
        Map<String, Destination> paths =
                Map.of("/TOPIC/" + topic.getTopicName(), topic, "/QUEUE/" + queue.getQueueName(), queue);
        for (String path : paths.keySet()) {
            MessageConsumer consumer = scene.consumer(paths.get(path));
            scene.broker.curl(path, "-d", "two crates", "-H", "Content-Type: text/plain",
                    "-H", "Solace-Correlation-ID: order-7", "-H", "Solace-Reply-To-Destination: /TOPIC/answers/7",
                    "-H", "Solace-Time-To-Live-In-ms: 600000", "-H", "Solace-User-Property-Area: ottawa",
                    "-H", "Topicmesh-Priority: 7");
            expectOrder(scene, paths.get(path), consumer);
        }
    }

    private static void expectOrder(Scene scene, Destination destination, MessageConsumer consumer) throws Exception {
        Message got = Expect.texts(consumer, "two crates");
        Expect.equal(
                List.of(destination, "order-7", scene.sending().createTopic("answers/7"), "ottawa", 7, DeliveryMode.PERSISTENT),
                Arrays.asList(got.getJMSDestination(), got.getJMSCorrelationID(), got.getJMSReplyTo(),
                        got.getStringProperty("Area"), got.getJMSPriority(), got.getJMSDeliveryMode()));
        long left = got.getJMSExpiration() - System.currentTimeMillis();
        Expect.that(Math.abs(left - 570_000) <= 31_000, left + " ms is what is left of 600 s");
    }

    public static void jmsAnswersMqttAndHttp(Scene scene) throws Exception {
        Topic topic = scene.topic();
        Session session = scene.session();
        session.createConsumer(topic).setMessageListener(request -> {
            try {
                Message reply = session.createTextMessage("noon");
                reply.setJMSCorrelationID(request.getJMSCorrelationID());
                session.createProducer(request.getJMSReplyTo()).send(reply);
            } catch (JMSException failure) {
                failure.printStackTrace();
            }
        });
        Expect.equal("noon", scene.broker.mosquitto(
                "mosquitto_rr", "-t", topic.getTopicName(), "-e", "answers/" + Scene.name(), "-m", "time?"));
        Expect.equal("noon", scene.broker.curl(
                "/TOPIC/" + topic.getTopicName(), "-d", "time?", "-H", "Solace-Reply-Wait-Time-In-ms: 5000"));
    }

    public static void mqttAnswersToATemporaryQueue(Scene scene) throws Exception {
        Queue requests = scene.queue();
        TemporaryQueue replies = scene.sending().createTemporaryQueue();
        MessageConsumer consumer = scene.sending().createConsumer(replies);
        Message request = scene.sending().createTextMessage("time?");
        request.setJMSReplyTo(replies);
        scene.send(requests, request);
        scene.broker.mosquitto("mosquitto_pub", "-t", read(scene, requests, "%R"), "-m", "noon",
                "-D", "publish", "payload-format-indicator", "1");
        Expect.only(consumer, "noon");
    }
}
