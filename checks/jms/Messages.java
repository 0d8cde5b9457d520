import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.ObjectMessage;
import javax.jms.Queue;
import javax.jms.StreamMessage;

/** Every kind of body, header and property arrives as it was sent. */
final class Messages {
    private static final Map<String, Object> TYPED = Map.of(
            "aBoolean", true, "aByte", (byte) -7, "aShort", (short) 300, "anInt", 70_000, "aLong", 1L << 40,
            "aFloat", 1.5f, "aDouble", -2.25, "aString", "caf\u00e9 \"1\"\n");

    private Messages() {}

    private static Message carried(Scene scene, Message message) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, message);
        return Expect.message(scene.consumer(queue));
    }

    public static void textMayBeEmptyOrNull(Scene scene) throws Exception {
        Queue queue = scene.queue();
        String[] texts = {"caf\u00e9 \ud83c\udf7a", "", null};
        scene.send(queue, texts);
        Expect.only(scene.consumer(queue), texts);
    }

    public static void bytesSpanManyFrames(Scene scene) throws Exception {
        byte[] sent = new byte[5_000_000];
        new Random(1).nextBytes(sent);
        BytesMessage message = scene.sending().createBytesMessage();
        message.writeBytes(sent);
        BytesMessage got = (BytesMessage) carried(scene, message);
        byte[] body = new byte[(int) got.getBodyLength()];
        got.readBytes(body);
        Expect.equal(sent, body);
    }

    public static void aMapKeepsItsTypes(Scene scene) throws Exception {
        Map<String, Object> sent = new HashMap<>(TYPED);
        sent.putAll(Map.of("aChar", 'x', "bytes", new byte[] {0, -1}));
        MapMessage message = scene.sending().createMapMessage();
        for (String name : sent.keySet()) {
            message.setObject(name, sent.get(name));
        }
        MapMessage got = (MapMessage) carried(scene, message);
        for (String name : sent.keySet()) {
            Expect.equal(sent.get(name), got.getObject(name));
        }
    }

    public static void aStreamKeepsItsTypes(Scene scene) throws Exception {
        StreamMessage message = scene.sending().createStreamMessage();
        for (Object value : TYPED.values()) {
            message.writeObject(value);
        }
        StreamMessage got = (StreamMessage) carried(scene, message);
        for (Object value : TYPED.values()) {
            Expect.equal(value, got.readObject());
        }
    }

    public static void anObjectArrivesSerialized(Scene scene) throws Exception {
        ArrayList<String> sent = new ArrayList<>(List.of("beer", "scotch"));
        Expect.equal(sent, ((ObjectMessage) carried(scene, scene.sending().createObjectMessage(sent))).getObject());
    }

    public static void aMessageWithoutABodyKeepsTypedProperties(Scene scene) throws Exception {
        Message message = scene.sending().createMessage();
        for (String name : TYPED.keySet()) {
            message.setObjectProperty(name, TYPED.get(name));
        }
        message.setObjectProperty("aNull", null);
        Message got = carried(scene, message);
        Expect.equal(message.getClass(), got.getClass());
        for (String name : TYPED.keySet()) {
            Expect.equal(TYPED.get(name), got.getObjectProperty(name));
        }
        Expect.that(got.propertyExists("aNull"), "a null property is kept");
    }

    public static void headersSurviveQueuesAndTopics(Scene scene) throws Exception {
        for (Destination destination : List.of(scene.queue(), scene.topic())) {
            for (int mode : List.of(DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT)) {
                MessageConsumer consumer = scene.consumer(destination);
                Message sent = scene.sending().createTextMessage("order");
                sent.setJMSType("placed");
                sent.setJMSCorrelationID("order-7");
                sent.setJMSReplyTo(destination);
                sent.setStringProperty("JMSXGroupID", "ottawa");
                scene.sending().createProducer(destination).send(sent, mode, 7, 600_000);
                Message got = Expect.texts(consumer, "order");
                Expect.equal(headers(sent), headers(got));
                Expect.equal(1, got.getIntProperty("JMSXDeliveryCount"));
                consumer.close();
            }
        }
    }

    private static List<Object> headers(Message message) throws JMSException {
        return Arrays.asList(
                message.getJMSMessageID(), message.getJMSCorrelationID(), message.getJMSType(),
                message.getJMSDestination(), message.getJMSReplyTo(), message.getJMSDeliveryMode(),
                message.getJMSPriority(), message.getJMSTimestamp(), message.getJMSExpiration(),
                message.getJMSRedelivered(), message.getStringProperty("JMSXGroupID"));
    }

    public static void aBinaryCorrelationIdIsKept(Scene scene) throws Exception {
        Message message = scene.sending().createMessage();
        message.setJMSCorrelationIDAsBytes(new byte[] {0, -1, 7});
        Expect.equal(new byte[] {0, -1, 7}, carried(scene, message).getJMSCorrelationIDAsBytes());
    }
}
