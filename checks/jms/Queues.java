import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import javax.jms.DeliveryMode;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.ResourceAllocationException;
import javax.jms.Session;
import javax.jms.Topic;

/** Sending to queues, consuming them and browsing them. */
final class Queues {
    private Queues() {}

    public static void orderHoldsBeyondThePrefetch(Scene scene) throws Exception {
        Queue queue = scene.queue();
        String[] texts = Scene.numbers(2500);
        Scene.send(scene.session("jms.forceAsyncSend=true"), queue, texts);
        Expect.only(scene.consumer(queue), texts);
        scene.expectStored(queue);
    }

    public static void persistentMessagesOutliveACrash(Scene scene) throws Exception {
        Queue queue = scene.queue();
        scene.sendWith(queue, "kept", "crates", 2);
        scene.crash();
        Expect.equal(2, Expect.texts(scene.consumer(queue), "kept").getObjectProperty("crates"));
    }

    public static void aListenerIsCalled(Scene scene) throws Exception {
        Queue queue = scene.queue();
        CompletableFuture<Message> heard = new CompletableFuture<>();
        scene.consumer(queue).setMessageListener(heard::complete);
        scene.send(queue, "ring");
        Expect.equal("ring", Expect.text(heard.get(Expect.PATIENCE, TimeUnit.MILLISECONDS)));
    }

    public static void anUnboundProducerReachesQueuesAndTopics(Scene scene) throws Exception {
        Queue queue = scene.queue();
        Topic namesake = scene.sending().createTopic(queue.getQueueName());
        MessageConsumer subscriber = scene.consumer(namesake);
        MessageProducer producer = scene.sending().createProducer(null);
        producer.send(queue, scene.sending().createTextMessage("queued"));
        producer.send(namesake, scene.sending().createTextMessage("published"));
        Expect.only(scene.consumer(queue), "queued");
        Expect.only(subscriber, "published");
    }

    public static void aQueueAttractsItsTopics(Scene scene) throws Exception {
        Topic topic = scene.topic();
        Queue queue = scene.queue("--subscribe", topic.getTopicName());
        scene.send(topic, "attracted");
        Expect.equal(topic, Expect.texts(scene.consumer(queue), "attracted").getJMSDestination());
    }

    public static void consumersOfANonExclusiveQueueTakeTurns(Scene scene) throws Exception {
        Queue queue = scene.queue("--access", "non-exclusive");
        List<MessageConsumer> consumers = List.of(scene.consumer(queue), scene.consumer(queue));
        scene.send(queue, Scene.numbers(20));
        Expect.split(consumers, Scene.numbers(20));
    }

    public static void anExclusiveQueuePassesToTheStandby(Scene scene) throws Exception {
        Queue queue = scene.queue();
        MessageConsumer active = scene.consumer(queue);
        MessageConsumer standby = scene.consumer(queue);
        scene.send(queue, "first", "second");
        Expect.texts(active, "first");
        Expect.only(standby);
        active.close();
        Expect.only(standby, "second");
    }

    public static void aGroupStaysWithOneConsumerOfAPartitionedQueue(Scene scene) throws Exception {
        Queue queue = scene.queue("--partitions", "8");
        List<MessageConsumer> consumers = List.of(scene.consumer(queue), scene.consumer(queue));
        for (String text : Scene.numbers(10)) {
            scene.sendWith(queue, text, "JMSXGroupID", "ottawa");
        }
        List<MessageConsumer> chosen = new ArrayList<>();
        Expect.eventually("one consumer gets the group", () -> {
            for (MessageConsumer consumer : consumers) {
                if (consumer.receiveNoWait() != null) {
                    chosen.add(consumer);
                }
            }
            return !chosen.isEmpty();
        });
        Expect.equal(1, chosen.size());
        Expect.only(chosen.get(0), Arrays.copyOfRange(Scene.numbers(10), 1, 10));
    }

    public static void higherPrioritiesGoFirst(Scene scene) throws Exception {
        Queue queue = scene.queue();
        MessageProducer producer = scene.sending().createProducer(queue);
        for (int priority : List.of(0, 4, 9, 5)) {
            producer.send(scene.sending().createTextMessage("" + priority), DeliveryMode.PERSISTENT, priority, 0);
        }
        Expect.only(scene.consumer(queue), "9", "5", "4", "0");
    }

    public static void theBrokerExpiresMessages(Scene scene) throws Exception {
        Queue dead = scene.queue();
        Queue queue = scene.queue("--dead-message-queue", dead.getQueueName());
        MessageProducer producer = scene.sending().createProducer(queue);
        producer.send(scene.sending().createTextMessage("stale"), DeliveryMode.PERSISTENT, 4, 100);
        producer.send(scene.sending().createTextMessage("fresh"), DeliveryMode.PERSISTENT, 4, 600_000);
        scene.expectStored(dead, "stale");
        Expect.only(scene.session("jms.localMessageExpiry=false").createConsumer(queue), "fresh");
        Expect.only(scene.session("jms.localMessageExpiry=false").createConsumer(dead), "stale");
    }

    public static void receiveNoWaitFindsWhatIsStored(Scene scene) throws Exception {
        for (String prefetch : List.of("0", "1", "1000")) {
            Queue queue = scene.queue();
            MessageConsumer consumer = scene.session("jms.prefetchPolicy.all=" + prefetch).createConsumer(queue);
            for (String text : Scene.numbers(20)) {
                Expect.equal(null, consumer.receiveNoWait());
                scene.send(queue, text);
                Message got = consumer.receiveNoWait();
                Expect.that(got != null, "message " + text + " is found with prefetch " + prefetch);
                Expect.equal(text, Expect.text(got));
            }
        }
    }

    public static void prefetchZeroTakesOnlyWhatIsAskedFor(Scene scene) throws Exception {
        Queue queue = scene.queue("--access", "non-exclusive");
        MessageConsumer puller = scene.session("jms.prefetchPolicy.all=0").createConsumer(queue);
        Expect.equal(null, puller.receive(50));
        scene.send(queue, "a", "b", "c");
        Expect.texts(puller, "a");
        Expect.only(scene.consumer(queue), "b", "c");
    }

    public static void aBrowserLeavesTheMessages(Scene scene) throws Exception {
        Queue queue = scene.queue();
        Expect.equal(List.of(), scene.browse(queue, null));
        scene.send(queue, "a", "b");
        Expect.equal(List.of("a", "b"), scene.browse(queue, null));
        Expect.equal(List.of("a", "b"), scene.browse(queue, null));
        Expect.equal(false, Expect.texts(scene.consumer(queue), "a", "b").getJMSRedelivered());
    }

    public static void aBrowserReadsBeyondThePrefetch(Scene scene) throws Exception {
        Queue queue = scene.queue();
        Scene.send(scene.session("jms.forceAsyncSend=true"), queue, Scene.numbers(2500));
        Expect.eventually("all are browsed", () -> scene.browse(queue, null).equals(List.of(Scene.numbers(2500))));
    }

    public static void anUnknownQueueIsRefused(Scene scene) throws Exception {
        Session session = scene.sending();
        Queue unknown = session.createQueue("nowhere");
        for (Expect.Action use : List.<Expect.Action>of(
                () -> session.createConsumer(unknown),
                () -> scene.browse(unknown, null),
                () -> scene.send(unknown, "lost"),
                () -> session.createProducer(null).send(unknown, session.createMessage()))) {
            Expect.refusal(InvalidDestinationException.class, "nowhere", use);
        }
    }

    public static void aFullQueueRefusesTheSend(Scene scene) throws Exception {
        Queue queue = scene.queue("--max-messages", "1");
        scene.send(queue, "fits");
        Expect.refusal(ResourceAllocationException.class, queue.getQueueName(), () -> scene.send(queue, "spills"));
        Expect.only(scene.consumer(queue), "fits");
    }

    public static void deletingAQueueClosesItsConsumer(Scene scene) throws Exception {
        Queue queue = scene.queue();
        MessageConsumer consumer = scene.consumer(queue);
        scene.broker.queue("delete", queue.getQueueName());
        Expect.refusal(JMSException.class, "", () -> {
            consumer.receive(Expect.PATIENCE);
            consumer.receiveNoWait();
        });
    }

    public static void failoverResumesAfterACrash(Scene scene) throws Exception {
        Queue queue = scene.queue();
        Session session = Scene.session(scene.login("failover:(" + scene.uri() + ")", "app", Broker.PASSWORD));
        MessageConsumer consumer = session.createConsumer(queue);
        scene.crash();
        Scene.send(session, queue, "again");
        Expect.texts(consumer, "again");
    }
}
