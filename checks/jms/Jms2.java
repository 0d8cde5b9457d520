import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import javax.jms.CompletionListener;
import javax.jms.Destination;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;

/** What JMS 2.0 added. The other files compile against 1.1, which is all that Debian has. */
final class Jms2 {
    private Jms2() {}

    public static void aSharedSubscriptionSplitsMessages(Scene scene) throws Exception {
        Topic topic = scene.topic();
        String name = Scene.name();
        Session twice = scene.session();
        List<MessageConsumer> members = List.of(twice.createSharedConsumer(topic, name),
                twice.createSharedConsumer(topic, name), scene.session().createSharedConsumer(topic, name));
        MessageConsumer other = scene.session().createSharedConsumer(topic, Scene.name());
        scene.send(topic, Scene.numbers(30));
        Expect.split(members, Scene.numbers(30));
        Expect.only(other, Scene.numbers(30));
    }

    public static void aSharedSubscriptionEndsWithItsLastMember(Scene scene) throws Exception {
        Topic topic = scene.topic();
        String name = Scene.name();
        MessageConsumer first = scene.session().createSharedConsumer(topic, name);
        MessageConsumer last = scene.session().createSharedConsumer(topic, name);
        first.close();
        scene.send(topic, "kept", "dropped");
        Expect.texts(last, "kept");
        last.close();
        scene.send(topic, "missed");
        Expect.only(scene.session().createSharedConsumer(topic, name));
    }

    public static void aClientIdKeepsASharedSubscriptionApart(Scene scene) throws Exception {
        Topic topic = scene.topic();
        String name = Scene.name();
        Session own = scene.session("jms.clientID=" + Scene.name());
        List<MessageConsumer> members =
                List.of(own.createSharedDurableConsumer(topic, name), own.createSharedDurableConsumer(topic, name));
        MessageConsumer global = scene.session().createSharedDurableConsumer(topic, name);
        MessageConsumer passing = scene.session().createSharedConsumer(topic, name);
        scene.send(topic, Scene.numbers(20));
        Expect.split(members, Scene.numbers(20));
        Expect.only(global, Scene.numbers(20));
        Expect.only(passing, Scene.numbers(20));
    }

    public static void aSharedDurableSubscriptionOutlivesACrash(Scene scene) throws Exception {
        Topic topic = scene.topic();
        String name = Scene.name();
        scene.session().createSharedDurableConsumer(topic, name, "crates IS NULL").close();
        scene.send(topic, "before");
        scene.crash();
        scene.sendWith(topic, "unselected", "crates", 1);
        scene.send(topic, "after");
        MessageConsumer first = scene.session().createSharedDurableConsumer(topic, name, "crates IS NULL");
        Expect.only(first, "before", "after");
        MessageConsumer second = scene.session().createSharedDurableConsumer(topic, name, "crates IS NULL");
        scene.send(topic, Scene.numbers(20));
        Expect.split(List.of(first, second), Scene.numbers(20));
    }

    public static void aSharedDurableSubscriptionIsUnsubscribedOnlyWhenIdle(Scene scene) throws Exception {
        Topic topic = scene.topic();
        String name = Scene.name();
        MessageConsumer member = scene.session().createSharedDurableConsumer(topic, name);
        Session other = scene.session();
        Expect.refusal(JMSException.class, "", () -> other.unsubscribe(name));
        scene.send(topic, "kept", "dropped");
        Expect.texts(member, "kept");
        member.close();
        other.unsubscribe(name);
        Expect.only(other.createSharedDurableConsumer(topic, name));
    }

    public static void anActiveSharedSubscriptionKeepsItsTopic(Scene scene) throws Exception {
        Topic topic = scene.topic();
        String name = Scene.name();
        MessageConsumer member = scene.session().createSharedDurableConsumer(topic, name);
        Session other = scene.session();
        Expect.refusal(JMSException.class, "", () -> other.createSharedDurableConsumer(scene.topic(), name));
        scene.send(topic, "still");
        Expect.only(member, "still");
    }

    public static void aDelayedMessageWaitsInAQueue(Scene scene) throws Exception {
        Queue queue = scene.queue();
        expectDelay(scene, queue, scene.consumer(queue));
    }

    public static void aDelayedMessageWaitsForASubscriber(Scene scene) throws Exception {
        Topic topic = scene.topic();
        expectDelay(scene, topic, scene.consumer(topic));
    }

    private static void expectDelay(Scene scene, Destination destination, MessageConsumer consumer) throws Exception {
        MessageProducer producer = scene.sending().createProducer(destination);
        producer.setDeliveryDelay(1500);
        Message late = scene.sending().createTextMessage("late");
        producer.send(late);
        scene.send(destination, "prompt");
        Expect.equal(late.getJMSDeliveryTime(), Expect.texts(consumer, "prompt", "late").getJMSDeliveryTime());
        Expect.that(System.currentTimeMillis() >= late.getJMSDeliveryTime(), "it is not early");
    }

    public static void theSimplifiedApiSendsAsynchronously(Scene scene) throws Exception {
        Queue queue = scene.queue();
        CompletableFuture<Message> done = new CompletableFuture<>();
        try (JMSContext context = Scene.factory(scene.uri()).createContext("app", Broker.PASSWORD)) {
            context.createProducer().setAsync(new CompletionListener() {
                @Override
                public void onCompletion(Message message) {
                    done.complete(message);
                }

                @Override
                public void onException(Message message, Exception failure) {
                    done.completeExceptionally(failure);
                }
            }).send(queue, "simple");
            done.get(Expect.PATIENCE, TimeUnit.MILLISECONDS);
            Expect.equal("simple", context.createConsumer(queue).receiveBody(String.class, Expect.PATIENCE));
        }
    }
}
