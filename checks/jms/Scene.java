import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.Hashtable;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.Topic;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/** One check's connections, and destinations that no other check uses. */
final class Scene implements AutoCloseable {
    private static int names;

    final Broker broker;
    private final List<Connection> connections = new ArrayList<>();
    private Session sending;

    Scene(Broker broker) {
        this.broker = broker;
    }

    static String name() {
        return "check" + ++names;
    }

    static String[] numbers(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[]::new);
    }

    static ConnectionFactory factory(String uri) throws NamingException {
        Hashtable<String, String> settings = new Hashtable<>();
        settings.put(Context.INITIAL_CONTEXT_FACTORY, "org.apache.qpid.jms.jndi.JmsInitialContextFactory");
        String timeouts = "jms.requestTimeout=%d&jms.sendTimeout=%<d&jms.closeTimeout=%<d".formatted(Expect.PATIENCE);
        settings.put("connectionfactory.broker", uri + (uri.contains("?") ? "&" : "?") + timeouts);
        return (ConnectionFactory) new InitialContext(settings).lookup("broker");
    }

    String uri(String... options) throws Exception {
        return "amqp://127.0.0.1:" + broker.port("AMQP") + (options.length == 0 ? "" : "?" + String.join("&", options));
    }

    Connection login(String uri, String user, String password) throws Exception {
        Connection connection = factory(uri).createConnection(user, password);
        connections.add(connection);
        connection.start();
        return connection;
    }

    Connection connect(String... options) throws Exception {
        return login(uri(options), "app", Broker.PASSWORD);
    }

    static Session session(Connection connection, int mode) throws JMSException {
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    static Session session(Connection connection) throws JMSException {
        return session(connection, Session.AUTO_ACKNOWLEDGE);
    }

    /** A session on a connection of its own. */
    Session session(int mode, String... options) throws Exception {
        return session(connect(options), mode);
    }

    Session session(String... options) throws Exception {
        return session(Session.AUTO_ACKNOWLEDGE, options);
    }

    /** The session that {@link #send} uses. */
    Session sending() throws Exception {
        if (sending == null) {
            sending = session();
        }
        return sending;
    }

    MessageConsumer consumer(Destination destination) throws Exception {
        return session().createConsumer(destination);
    }

    /** A new queue that clients may consume, with these options of `queue create`. */
    Queue queue(String... options) throws Exception {
        String name = name();
        broker.queue("create", name,
                Stream.concat(Stream.of("--permission", "consume"), Stream.of(options)).toArray(String[]::new));
        return sending().createQueue(name);
    }

    Topic topic() throws Exception {
        return sending().createTopic(name() + "/news");
    }

    void send(Destination destination, String... texts) throws Exception {
        send(sending(), destination, texts);
    }

    static void send(Session session, Destination destination, String... texts) throws JMSException {
        MessageProducer producer = session.createProducer(destination);
        for (String text : texts) {
            producer.send(session.createTextMessage(text));
        }
        producer.close();
    }

    void send(Destination destination, Message message) throws Exception {
        sending().createProducer(destination).send(message);
    }

    /** Sends a text with one property. */
    void sendWith(Destination destination, String text, String property, Object value) throws Exception {
        Message message = sending().createTextMessage(text);
        message.setObjectProperty(property, value);
        send(destination, message);
    }

    List<String> browse(Queue queue, String selector) throws Exception {
        QueueBrowser browser = sending().createBrowser(queue, selector);
        Enumeration<?> messages = browser.getEnumeration();
        List<String> texts = new ArrayList<>();
        for (Object message : Collections.list(messages)) {
            texts.add(Expect.text((Message) message));
        }
        browser.close();
        return texts;
    }

    /** The queue comes to hold just these. An acknowledgement has no answer that could be awaited. */
    void expectStored(Queue queue, String... texts) throws Exception {
        Expect.eventually(queue + " holds " + List.of(texts), () ->
                broker.queue("browse", queue.getQueueName(), "--payload-only").equals(String.join("\n", texts)));
    }

    void crash() throws Exception {
        broker.crash();
        sending = null;
    }

    @Override
    public void close() throws JMSException {
        for (Connection connection : connections) {
            connection.close();
        }
    }
}
