import java.util.List;
import javax.jms.Connection;
import javax.jms.InvalidClientIDException;
import javax.jms.JMSSecurityException;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;

/** Logins, client ids, TLS and what access control refuses. */
final class Access {
    private Access() {}

    public static void badCredentialsAreRefused(Scene scene) throws Exception {
        Expect.refusal(JMSSecurityException.class, "", () -> scene.login(scene.uri(), "app", "guess"));
        Expect.refusal(JMSSecurityException.class, "", () -> scene.login(scene.uri(), null, null));
    }

    public static void aClientIdHasOneConnectionAtATime(Scene scene) throws Exception {
        String id = "jms.clientID=" + Scene.name();
        Connection first = scene.connect(id);
        Expect.refusal(InvalidClientIDException.class, "", () -> scene.connect(id));
        expectEcho(Scene.session(first));
        first.close();
        expectEcho(scene.session(id));
    }

    public static void aProfileBarsTopicsAndQueues(Scene scene) throws Exception {
        expectFenced(scene, scene.login(scene.uri("jms.clientID=" + Scene.name()), "fenced", Broker.PASSWORD));
    }

    public static void aQueuesPermissionBarsReading(Scene scene) throws Exception {
        Session session = scene.sending();
        Queue shut = session.createQueue(Scene.name());
        Queue visible = session.createQueue(Scene.name());
        scene.broker.queue("create", shut.getQueueName());
        scene.broker.queue("create", visible.getQueueName(), "--permission", "browse");
        scene.send(visible, "seen");
        Expect.refusal(JMSSecurityException.class, shut.getQueueName(), () -> scene.browse(shut, null));
        Expect.refusal(JMSSecurityException.class, visible.getQueueName(), () -> session.createConsumer(visible));
        Expect.equal(List.of("seen"), scene.browse(visible, null));
    }

    public static void tlsTakesAPasswordOrACertificate(Scene scene) throws Exception {
        Broker broker = scene.broker;
        broker.run("keytool", "-importcert", "-noprompt", "-file", "tls/ca.pem",
                "-keystore", "trust.p12", "-storepass", Broker.PASSWORD);
        broker.run("openssl", "pkcs12", "-export", "-in", "tls/fenced.pem", "-inkey", "tls/fenced.key",
                "-out", "key.p12", "-passout", "pass:" + Broker.PASSWORD);
        String store = "transport.%sStoreLocation=%s/%1$s.p12&transport.%1$sStorePassword=" + Broker.PASSWORD;
        String uri = "amqps://127.0.0.1:" + broker.port("AMQPS") + "?" + store.formatted("trust", broker.directory);
        expectEcho(Scene.session(scene.login(uri, "app", Broker.PASSWORD)));
        String certified = uri + "&jms.clientID=certified&" + store.formatted("key", broker.directory);
        expectFenced(scene, scene.login(certified, null, null));
    }

    private static void expectFenced(Scene scene, Connection connection) throws Exception {
        Session session = Scene.session(connection);
        Topic barred = scene.topic();
        Queue queue = scene.queue();
        for (Expect.Action use : List.<Expect.Action>of(
                () -> session.createConsumer(barred),
                () -> session.createDurableSubscriber(barred, "news"),
                () -> Scene.send(session, barred, "barred"),
                () -> Scene.send(session, queue, "barred"),
                () -> session.createProducer(null).send(barred, session.createMessage()))) {
            Expect.refusal(JMSSecurityException.class, "", use);
        }
        expectEcho(session);
    }

    private static void expectEcho(Session session) throws Exception {
        Topic topic = session.createTopic("yard/" + Scene.name());
        MessageConsumer consumer = session.createConsumer(topic);
        Scene.send(session, topic, "echo");
        Expect.only(consumer, "echo");
    }
}
