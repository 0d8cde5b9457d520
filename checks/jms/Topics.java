import java.util.List;
import javax.jms.Connection;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.Topic;

/** Subscriptions that end with their consumer. */
final class Topics {
    private Topics() {}

    public static void everySubscriberGetsWhatFollowsItsArrival(Scene scene) throws Exception {
        Topic topic = scene.topic();
        scene.send(topic, "before");
        Session session = scene.session();
        List<MessageConsumer> subscribers =
                List.of(session.createConsumer(topic), session.createConsumer(topic), scene.consumer(topic));
        scene.send(topic, "a", "b");
        for (MessageConsumer subscriber : subscribers) {
            Expect.only(subscriber, "a", "b");
        }
    }

    public static void aSubscriberOutOfCreditMissesNothing(Scene scene) throws Exception {
        for (String prefetch : List.of("0", "10")) {
            Topic topic = scene.topic();
            MessageConsumer subscriber = scene.session("jms.prefetchPolicy.all=" + prefetch).createConsumer(topic);
            scene.send(topic, Scene.numbers(200));
            Expect.only(subscriber, Scene.numbers(200));
        }
    }

    public static void wildcardsMatchAndTheMessageKeepsItsTopic(Scene scene) throws Exception {
        Session session = scene.sending();
        String root = Scene.name();
        MessageConsumer subscriber = scene.consumer(session.createTopic(root + "/*/pla*/>"));
        Topic placed = session.createTopic(root + "/beer/placed/ottawa/7");
        scene.send(session.createTopic(root + "/beer/paid/ottawa/7"), "paid");
        scene.send(placed, "placed");
        Expect.equal(placed, Expect.texts(subscriber, "placed").getJMSDestination());
    }

    public static void noLocalSkipsTheConnectionsOwn(Scene scene) throws Exception {
        Topic topic = scene.topic();
        Connection connection = scene.connect();
        Session session = Scene.session(connection);
        MessageConsumer plain = session.createConsumer(topic, null, true);
        MessageConsumer selective = session.createConsumer(topic, "JMSPriority = 4", true);
        MessageConsumer all = session.createConsumer(topic);
        Scene.send(Scene.session(connection), topic, "own");
        scene.send(topic, "foreign");
        Expect.only(plain, "foreign");
        Expect.only(selective, "foreign");
        Expect.only(all, "own", "foreign");
    }

    public static void aShareInTheNameSplitsMessages(Scene scene) throws Exception {
        Topic topic = scene.topic();
        Topic share = scene.sending().createTopic("#share/workers/" + topic.getTopicName());
        List<MessageConsumer> members = List.of(scene.consumer(share), scene.consumer(share));
        scene.send(topic, Scene.numbers(20));
        Expect.split(members, Scene.numbers(20));
    }
}
