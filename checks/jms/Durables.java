import java.util.List;
import javax.jms.Connection;
import javax.jms.InvalidDestinationException;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.Topic;

/** Durable subscriptions that one client owns. */
final class Durables {
    private Durables() {}

    private static Session client(Scene scene, Connection previous, String id) throws Exception {
        previous.close();
        return scene.session("jms.clientID=" + id);
    }

    /** A connection with that client id, which has made the subscription "news". */
    private static Connection subscribed(Scene scene, String id, Topic topic, String selector) throws Exception {
        Connection connection = scene.connect("jms.clientID=" + id);
        Scene.session(connection).createDurableSubscriber(topic, "news", selector, false).close();
        return connection;
    }

    public static void oneCollectsWhileItsClientIsAway(Scene scene) throws Exception {
        String id = Scene.name();
        Topic topic = scene.topic();
        subscribed(scene, id, topic, null).close();
        scene.send(topic, "a", "b");
        Expect.only(scene.session("jms.clientID=" + id).createDurableSubscriber(topic, "news"), "a", "b");
    }

    public static void oneOutlivesACrashWithItsSelector(Scene scene) throws Exception {
        String id = Scene.name();
        Topic topic = scene.topic();
        subscribed(scene, id, topic, "crates > 1").close();
        scene.sendWith(topic, "before", "crates", 2);
        scene.crash();
        scene.sendWith(topic, "small", "crates", 1);
        scene.sendWith(topic, "after", "crates", 3);
        Session session = scene.session("jms.clientID=" + id);
        Expect.only(session.createDurableSubscriber(topic, "news", "crates > 1", false), "before", "after");
    }

    public static void unacknowledgedMessagesComeAgain(Scene scene) throws Exception {
        String id = Scene.name();
        Topic topic = scene.topic();
        Connection connection = subscribed(scene, id, topic, null);
        scene.send(topic, "a");
        Expect.texts(Scene.session(connection, Session.CLIENT_ACKNOWLEDGE).createDurableSubscriber(topic, "news"), "a");
        MessageConsumer again = client(scene, connection, id).createDurableSubscriber(topic, "news");
        Expect.equal(true, Expect.texts(again, "a").getJMSRedelivered());
    }

    public static void theNameBelongsToTheClientId(Scene scene) throws Exception {
        Topic topic = scene.topic();
        List<Connection> clients =
                List.of(subscribed(scene, Scene.name(), topic, null), subscribed(scene, Scene.name(), topic, null));
        scene.send(topic, "each");
        for (Connection client : clients) {
            Expect.only(Scene.session(client).createDurableSubscriber(topic, "news"), "each");
        }
    }

    public static void slashesInNamesJoinNoTwoSubscriptions(Scene scene) throws Exception {
        String id = Scene.name();
        Topic topic = scene.topic();
        List<MessageConsumer> subscribers = List.of(
                scene.session("jms.clientID=" + id).createDurableSubscriber(topic, "a/b *>"),
                scene.session("jms.clientID=" + id + "/a").createDurableSubscriber(topic, "b *>"));
        scene.send(topic, "each");
        for (MessageConsumer subscriber : subscribers) {
            Expect.only(subscriber, "each");
        }
    }

    public static void anotherTopicOrSelectorStartsItAfresh(Scene scene) throws Exception {
        Topic old = scene.topic();
        Topic topic = scene.topic();
        Session session = Scene.session(subscribed(scene, Scene.name(), old, null));
        scene.send(old, "dropped");
        MessageConsumer moved = session.createDurableSubscriber(topic, "news");
        scene.send(old, "unwanted");
        scene.send(topic, "wanted");
        Expect.only(moved, "wanted");
        moved.close();
        scene.send(topic, "dropped too");
        Expect.only(session.createDurableSubscriber(topic, "news", "JMSPriority = 4", false));
    }

    public static void noLocalSkipsTheClientsOwn(Scene scene) throws Exception {
        Topic topic = scene.topic();
        Session session = scene.session("jms.clientID=" + Scene.name());
        MessageConsumer subscriber = session.createDurableSubscriber(topic, "news", null, true);
        Scene.send(session, topic, "own");
        scene.send(topic, "foreign");
        Expect.only(subscriber, "foreign");
    }

    public static void unsubscribingDeletesTheBacklog(Scene scene) throws Exception {
        String id = Scene.name();
        Topic topic = scene.topic();
        Session session = client(scene, subscribed(scene, id, topic, null), id);
        scene.send(topic, "dropped");
        session.unsubscribe("news");
        Expect.refusal(InvalidDestinationException.class, "", () -> session.unsubscribe("news"));
        Expect.only(session.createDurableSubscriber(topic, "news"));
    }

    public static void unsubscribingWorksAndHoldsAcrossCrashes(Scene scene) throws Exception {
        String id = Scene.name();
        subscribed(scene, id, scene.topic(), null).close();
        scene.crash();
        scene.session("jms.clientID=" + id).unsubscribe("news");
        scene.crash();
        Session session = scene.session("jms.clientID=" + id);
        Expect.refusal(InvalidDestinationException.class, "", () -> session.unsubscribe("news"));
    }
}
