import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import javax.jms.Connection;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;

/** What each way of acknowledging removes, and what comes back. */
final class Acknowledgements {
    /** Qpid JMS's own session modes. */
    private static final int NO_ACKNOWLEDGE = 100;
    private static final int INDIVIDUAL_ACKNOWLEDGE = 101;

    private Acknowledgements() {}

    public static void automaticModesRemoveWhatWasReceived(Scene scene) throws Exception {
        for (int mode : List.of(Session.AUTO_ACKNOWLEDGE, Session.DUPS_OK_ACKNOWLEDGE)) {
            Queue queue = scene.queue();
            scene.send(queue, "a", "b");
            Session session = scene.session(mode);
            Expect.texts(session.createConsumer(queue), "a");
            session.close();
            scene.expectStored(queue, "b");
        }
    }

    public static void noAcknowledgeRemovesWhatWasSent(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, "a", "b");
        Expect.only(scene.session(NO_ACKNOWLEDGE).createConsumer(queue), "a", "b");
        scene.expectStored(queue);
    }

    public static void clientAcknowledgeCoversAllSoFar(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, "a", "b", "c");
        Connection connection = scene.connect();
        MessageConsumer consumer = Scene.session(connection, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        Expect.texts(consumer, "a", "b").acknowledge();
        Expect.texts(consumer, "c");
        connection.close();
        Message again = Expect.texts(scene.consumer(queue), "c");
        Expect.equal(true, again.getJMSRedelivered());
        Expect.equal(2, again.getIntProperty("JMSXDeliveryCount"));
    }

    public static void aSubscriberMayAcknowledgeThousandsAtOnce(Scene scene) throws Exception {
        Topic topic = scene.topic();
        MessageConsumer subscriber = scene.session(Session.CLIENT_ACKNOWLEDGE).createConsumer(topic);
        scene.send(topic, Scene.numbers(2500));
        Expect.texts(subscriber, Scene.numbers(2500)).acknowledge();
    }

    public static void individualAcknowledgeCoversOne(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, "a", "b", "c");
        Session session = scene.session(INDIVIDUAL_ACKNOWLEDGE);
        Expect.texts(session.createConsumer(queue), "a", "b").acknowledge();
        session.close();
        Expect.only(scene.consumer(queue), "a", "c");
    }

    public static void recoverStartsAgainFromTheUnacknowledged(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, "a", "b", "c");
        Session session = scene.session(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(queue);
        Expect.texts(consumer, "a").acknowledge();
        Expect.texts(consumer, "b");
        session.recover();
        Expect.equal(true, Expect.texts(consumer, "b").getJMSRedelivered());
        Expect.texts(consumer, "c").acknowledge();
        scene.expectStored(queue);
    }

    public static void prefetchedMessagesGoBackUnmarked(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, "a", "b");
        MessageConsumer consumer = scene.consumer(queue);
        Expect.texts(consumer, "a");
        consumer.close();
        Expect.equal(false, Expect.texts(scene.consumer(queue), "b").getJMSRedelivered());
    }

    public static void aListenerThatThrowsGetsTheMessageAgain(Scene scene) throws Exception {
        Queue queue = scene.queue();
        CountDownLatch calls = new CountDownLatch(2);
        scene.consumer(queue).setMessageListener(message -> {
            calls.countDown();
            if (calls.getCount() > 0) {
                throw new IllegalArgumentException("not yet");
            }
        });
        scene.send(queue, "a");
        Expect.that(calls.await(Expect.PATIENCE, TimeUnit.MILLISECONDS), "it is called twice");
        scene.expectStored(queue);
    }

    public static void theQueuesRedeliveryLimitDeadLetters(Scene scene) throws Exception {
        Queue dead = scene.queue();
        Queue queue = scene.queue("--max-redeliveries", "1", "--dead-message-queue", dead.getQueueName());
        scene.send(queue, "poison");
        for (int delivery = 1; delivery <= 2; delivery++) {
            Session session = scene.session(Session.CLIENT_ACKNOWLEDGE);
            Expect.texts(session.createConsumer(queue), "poison");
            session.close();
        }
        Expect.only(scene.consumer(dead), "poison");
    }

    public static void theClientsRedeliveryLimitDeadLetters(Scene scene) throws Exception {
        Queue dead = scene.queue();
        Queue queue = scene.queue("--dead-message-queue", dead.getQueueName());
        scene.send(queue, "poison", "sound");
        Session session = scene.session(Session.CLIENT_ACKNOWLEDGE, "jms.redeliveryPolicy.maxRedeliveries=0");
        MessageConsumer consumer = session.createConsumer(queue);
        Expect.texts(consumer, "poison");
        session.recover();
        Expect.texts(consumer, "sound");
        Expect.only(scene.consumer(dead), "poison");
    }
}
