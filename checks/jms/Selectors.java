import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;

/** Each selector picks the one message that it should, on a queue, a browser and a topic. */
final class Selectors {
    private Selectors() {}

    public static void typedPropertiesSelect(Scene scene) throws Exception {
        for (String selector : List.of(
                "crates = 2", "crates * weight > 20.5", "serial > 4000000000", "small BETWEEN 1 AND 3", "urgent",
                "region IN ('eu', 'uk')", "region LIKE 'e_'", "note IS NOT NULL")) {
            expectOnlyTheSecond(scene, selector);
        }
    }

    public static void headersSelect(Scene scene) throws Exception {
        for (String selector : List.of(
                "JMSType = 'placed'", "JMSPriority = 3", "JMSDeliveryMode = 'PERSISTENT'",
                "JMSCorrelationID = 'order-7'", "JMSXGroupID = 'ottawa'", "JMSTimestamp > 0 AND urgent")) {
            expectOnlyTheSecond(scene, selector);
        }
    }

    private static void expectOnlyTheSecond(Scene scene, String selector) throws Exception {
        Topic topic = scene.topic();
        Queue queue = scene.queue("--subscribe", topic.getTopicName());
        Session session = scene.session();
        MessageConsumer subscriber = session.createConsumer(topic, selector);

        Message first = session.createTextMessage("first");
        first.setStringProperty("crates", "2");
        first.setBooleanProperty("urgent", false);
        first.setStringProperty("region", "ca");
        Message second = session.createTextMessage("second");
        second.setIntProperty("crates", 2);
        second.setDoubleProperty("weight", 10.5);
        second.setLongProperty("serial", 5_000_000_000L);
        second.setByteProperty("small", (byte) 2);
        second.setBooleanProperty("urgent", true);
        second.setStringProperty("region", "eu");
        second.setStringProperty("note", "");
        second.setStringProperty("JMSXGroupID", "ottawa");
        second.setJMSType("placed");
        second.setJMSCorrelationID("order-7");
        MessageProducer producer = session.createProducer(topic);
        producer.send(first, DeliveryMode.NON_PERSISTENT, 4, 0);
        producer.send(second, DeliveryMode.PERSISTENT, 3, 0);

        try {
            Expect.only(subscriber, "second");
            Expect.equal(List.of("second"), scene.browse(queue, selector));
            Expect.only(session.createConsumer(queue, selector), "second");
            scene.expectStored(queue, "first");
        } catch (AssertionError failure) {
            throw new AssertionError(selector + ": " + failure.getMessage(), failure);
        }
    }

    public static void theMessageIdSelects(Scene scene) throws Exception {
        for (String type : List.of("DEFAULT", "UUID", "UUID_STRING")) {
            Queue queue = scene.queue();
            Session session = scene.session("jms.messageIDPolicy.messageIDType=" + type);
            Message wanted = session.createTextMessage(type);
            Scene.send(session, queue, "other");
            session.createProducer(queue).send(wanted);
            Expect.only(session.createConsumer(queue, "JMSMessageID = '" + wanted.getJMSMessageID() + "'"), type);
        }
    }

    public static void aReplyIsSelectedByItsRequestsId(Scene scene) throws Exception {
        for (String type : List.of("DEFAULT", "UUID", "UUID_STRING")) {
            Queue replies = scene.queue();
            Session session = scene.session("jms.messageIDPolicy.messageIDType=" + type);
            Message request = session.createMessage();
            session.createProducer(scene.topic()).send(request);
            Message reply = scene.sending().createTextMessage(type);
            reply.setJMSCorrelationID(request.getJMSMessageID());
            scene.send(replies, "other");
            scene.send(replies, reply);
            Expect.only(session.createConsumer(replies, "JMSCorrelationID = '" + request.getJMSMessageID() + "'"), type);
        }
    }

    public static void theBrokerRefusesABadSelector(Scene scene) throws Exception {
        Session session = scene.session("jms.validateSelector=false");
        Queue queue = scene.queue();
        Expect.refusal(JMSException.class, "column 8", () -> session.createConsumer(queue, "region != 'eu'"));
    }
}
