import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.TextMessage;

/** Assertions. */
final class Expect {
    /** Milliseconds. Only a failing check waits this long. */
    static final long PATIENCE = 10_000;

    interface Action {
        void run() throws Exception;
    }

    private Expect() {}

    static void that(boolean holds, String what) {
        if (!holds) {
            throw new AssertionError("expected that " + what);
        }
    }

    static void equal(Object expected, Object actual) {
        if (!Objects.deepEquals(expected, actual)) {
            throw new AssertionError("expected " + expected + ", got " + actual);
        }
    }

    static void eventually(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.currentTimeMillis() + PATIENCE;
        while (!condition.call()) {
            that(System.currentTimeMillis() < deadline, what);
            Thread.sleep(20);
        }
    }

    /** The action throws that kind of exception, with those words in it. */
    static void refusal(Class<? extends JMSException> kind, String words, Action action) throws Exception {
        try {
            action.run();
        } catch (JMSException refusal) {
            that(kind.isInstance(refusal) && refusal.getMessage().contains(words),
                    refusal + " is a " + kind.getSimpleName() + " that says \"" + words + "\"");
            return;
        }
        throw new AssertionError("expected a " + kind.getSimpleName());
    }

    static Message message(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE);
        that(message != null, "a message arrives");
        return message;
    }

    /** These texts come next. Returns the last of the messages. */
    static Message texts(MessageConsumer consumer, String... texts) throws JMSException {
        Message last = null;
        for (String text : texts) {
            last = message(consumer);
            equal(text, text(last));
        }
        return last;
    }

    /** These texts come next, and then the broker says that it has no more. */
    static void only(MessageConsumer consumer, String... texts) throws JMSException {
        texts(consumer, texts);
        equal(null, consumer.receiveNoWait());
    }

    /** The consumers get these texts between them, each text once and each consumer some. */
    static void split(List<MessageConsumer> consumers, String... texts) throws Exception {
        List<String> all = new ArrayList<>();
        List<MessageConsumer> idle = new ArrayList<>(consumers);
        eventually("every message arrives", () -> {
            for (MessageConsumer consumer : consumers) {
                for (Message message; (message = consumer.receiveNoWait()) != null;) {
                    all.add(text(message));
                    idle.remove(consumer);
                }
            }
            return all.size() >= texts.length;
        });
        equal(List.of(texts).stream().sorted().toList(), all.stream().sorted().toList());
        equal(List.of(), idle);
    }

    static String text(Message message) throws JMSException {
        return ((TextMessage) message).getText();
    }
}
