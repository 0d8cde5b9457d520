import java.util.List;
import javax.jms.Destination;
import javax.jms.JMSSecurityException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TemporaryTopic;
import javax.jms.Topic;

/** Temporary queues and topics. */
final class Temporaries {
    private Temporaries() {}

    public static void bothKindsCarryReplies(Scene scene) throws Exception {
        Queue requests = scene.queue();
        MessageConsumer responder = scene.consumer(requests);
        Session asking = scene.session();
        for (Destination temporary : List.of(asking.createTemporaryQueue(), asking.createTemporaryTopic())) {
            MessageConsumer replies = asking.createConsumer(temporary);
            Message request = asking.createTextMessage("time?");
            request.setJMSReplyTo(temporary);
            asking.createProducer(requests).send(request);
            Destination replyTo = Expect.texts(responder, "time?").getJMSReplyTo();
            Expect.equal(temporary, replyTo);
            scene.send(replyTo, "noon");
            scene.sending().createProducer(null).send(replyTo, scene.sending().createTextMessage("sharp"));
            Expect.only(replies, "noon", "sharp");
        }
    }

    public static void aQueueKeepsMessagesWhileItHasNoConsumer(Scene scene) throws Exception {
        Session session = scene.session();
        TemporaryQueue queue = session.createTemporaryQueue();
        scene.send(queue, "a", "b");
        MessageConsumer first = session.createConsumer(queue);
        Expect.texts(first, "a");
        first.close();
        Expect.only(session.createConsumer(queue), "b");
    }

    public static void aQueueIsReachedByItsNameAndBrowsedByItsOwner(Scene scene) throws Exception {
        TemporaryQueue queue = scene.sending().createTemporaryQueue();
        Session other = scene.session();
        Scene.send(other, other.createQueue(queue.getQueueName()), "by name");
        Expect.equal(List.of("by name"), scene.browse(queue, null));
    }

    public static void aQueueTakesASelector(Scene scene) throws Exception {
        Session session = scene.session();
        TemporaryQueue queue = session.createTemporaryQueue();
        MessageConsumer second = session.createConsumer(queue, "turn = 2");
        scene.sendWith(queue, "a", "turn", 1);
        scene.sendWith(queue, "b", "turn", 2);
        Expect.only(second, "b");
        second.close();
        Expect.only(session.createConsumer(queue), "a");
    }

    public static void aTopicReachesEachOfItsConsumers(Scene scene) throws Exception {
        Session session = scene.session();
        TemporaryTopic topic = session.createTemporaryTopic();
        List<MessageConsumer> consumers = List.of(session.createConsumer(topic), session.createConsumer(topic));
        scene.send(topic, "both");
        for (MessageConsumer consumer : consumers) {
            Expect.only(consumer, "both");
        }
    }

    public static void anotherConnectionCannotConsumeOneByName(Scene scene) throws Exception {
        Session owner = scene.session();
        Session other = scene.session();
        Queue queue = other.createQueue(owner.createTemporaryQueue().getQueueName());
        Topic topic = other.createTopic(owner.createTemporaryTopic().getTopicName());
        Expect.refusal(JMSSecurityException.class, "", () -> other.createConsumer(queue));
        Expect.refusal(JMSSecurityException.class, "", () -> other.createConsumer(topic));
    }

    public static void deletingOneLeavesTheSessionUsable(Scene scene) throws Exception {
        Session session = scene.session();
        TemporaryQueue gone = session.createTemporaryQueue();
        scene.send(gone, "lost");
        gone.delete();
        session.createTemporaryTopic().delete();
        TemporaryQueue next = session.createTemporaryQueue();
        MessageConsumer consumer = session.createConsumer(next);
        scene.send(next, "found");
        Expect.only(consumer, "found");
    }
}
