import java.util.List;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import javax.jms.TransactionRolledBackException;

/** Transacted sessions. */
final class Transactions {
    private Transactions() {}

    public static void sendsAppearAtCommitAndNeverAfterRollback(Scene scene) throws Exception {
        for (Destination destination : List.of(scene.queue(), scene.topic())) {
            MessageConsumer consumer = scene.consumer(destination);
            Session session = scene.session(Session.SESSION_TRANSACTED);
            Scene.send(session, destination, "rolled back");
            session.rollback();
            Scene.send(session, destination, "a", "b");
            Expect.only(consumer);
            session.commit();
            session.commit();
            Expect.only(consumer, "a", "b");
        }
    }

    public static void receivesComeAgainAfterRollback(Scene scene) throws Exception {
        for (Destination destination : List.of(scene.queue(), scene.topic())) {
            Session session = scene.session(Session.SESSION_TRANSACTED);
            MessageConsumer consumer = session.createConsumer(destination);
            scene.send(destination, "a", "b", "c");
            Expect.texts(consumer, "a", "b");
            session.rollback();
            Message again = Expect.texts(consumer, "a");
            Expect.equal(true, again.getJMSRedelivered());
            Expect.equal(2, again.getIntProperty("JMSXDeliveryCount"));
            Expect.texts(consumer, "b", "c");
            session.commit();
            Expect.only(consumer);
        }
    }

    public static void aReceiveAndASendGoTogether(Scene scene) throws Exception {
        Queue in = scene.queue();
        Queue out = scene.queue();
        scene.send(in, "raw");
        Session session = scene.session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(in);
        Expect.texts(consumer, "raw");
        Scene.send(session, out, "burnt");
        session.rollback();
        Expect.texts(consumer, "raw");
        Scene.send(session, out, "cooked");
        session.commit();
        scene.crash();
        Expect.only(scene.consumer(in));
        Expect.only(scene.consumer(out), "cooked");
    }

    public static void closingOrCrashingRollsBack(Scene scene) throws Exception {
        for (boolean crash : List.of(false, true)) {
            Queue in = scene.queue();
            Queue out = scene.queue();
            scene.send(in, "raw");
            Session session = scene.session(Session.SESSION_TRANSACTED, "jms.forceSyncSend=true");
            Expect.texts(session.createConsumer(in), "raw");
            Scene.send(session, out, "half done");
            if (crash) {
                scene.crash();
            } else {
                session.close();
            }
            Message again = Expect.texts(scene.consumer(in), "raw");
            Expect.that(crash || again.getIntProperty("JMSXDeliveryCount") == 2, "closing counts one failure");
            Expect.only(scene.consumer(out));
        }
    }

    public static void aConsumerMayCloseBeforeTheCommit(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.send(queue, "a", "b");
        Session session = scene.session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        Expect.texts(consumer, "a");
        consumer.close();
        session.commit();
        Expect.only(scene.consumer(queue), "b");
    }

    public static void sessionsOfOneConnectionAreIndependent(Scene scene) throws Exception {
        Queue queue = scene.queue();
        Connection connection = scene.connect();
        Session kept = Scene.session(connection, Session.SESSION_TRANSACTED);
        Session undone = Scene.session(connection, Session.SESSION_TRANSACTED);
        Scene.send(undone, queue, "undone");
        Scene.send(kept, queue, "kept");
        kept.commit();
        undone.rollback();
        Expect.only(scene.consumer(queue), "kept");
    }

    public static void thousandsOfMessagesFitInOne(Scene scene) throws Exception {
        Queue queue = scene.queue("--max-unacknowledged", "2500");
        Session session = scene.session(Session.SESSION_TRANSACTED);
        Scene.send(session, queue, Scene.numbers(2500));
        session.commit();
        MessageConsumer consumer = session.createConsumer(queue);
        Expect.texts(consumer, Scene.numbers(2500));
        session.commit();
        scene.expectStored(queue);
    }

    public static void rollbacksCountTowardTheRedeliveryLimit(Scene scene) throws Exception {
        Queue dead = scene.queue();
        Queue queue = scene.queue("--max-redeliveries", "2", "--dead-message-queue", dead.getQueueName());
        scene.send(queue, "poison", "sound");
        Session session = scene.session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        for (int delivery = 1; delivery <= 3; delivery++) {
            Expect.equal(delivery, Expect.texts(consumer, "poison").getIntProperty("JMSXDeliveryCount"));
            session.rollback();
        }
        Expect.equal(false, Expect.texts(consumer, "sound").getJMSRedelivered());
        scene.expectStored(dead, "poison");
    }

    public static void aFullQueueRollsBackTheWhole(Scene scene) throws Exception {
        Queue roomy = scene.queue();
        Queue tight = scene.queue("--max-messages", "1");
        Session session = scene.session(Session.SESSION_TRANSACTED);
        Scene.send(session, roomy, "a");
        Scene.send(session, tight, "b", "c");
        Expect.refusal(TransactionRolledBackException.class, tight.getQueueName(), session::commit);
        Scene.send(session, tight, "d");
        session.commit();
        Expect.only(scene.consumer(roomy));
        Expect.only(scene.consumer(tight), "d");
    }

    public static void aBarredSendFailsTheCommit(Scene scene) throws Exception {
        Topic allowed = scene.sending().createTopic("yard/" + Scene.name());
        MessageConsumer subscriber = scene.consumer(allowed);
        Session session = Scene.session(scene.login(scene.uri(), "fenced", Broker.PASSWORD), Session.SESSION_TRANSACTED);
        MessageProducer producer = session.createProducer(null);
        Expect.refusal(JMSException.class, "", () -> {
            producer.send(allowed, session.createTextMessage("half"));
            producer.send(scene.topic(), session.createTextMessage("barred"));
            session.commit();
        });
        Expect.only(subscriber);
    }
}
