import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/**
 * Runs a JMS client against a broker that it starts. A check is a public method of one of the
 * groups, and gets a scene of its own. docs/jms.md has the class path.
 */
final class Main {
    private static final List<String> GROUPS = List.of(
            "Messages", "Queues", "Acknowledgements", "Selectors", "Topics", "Temporaries",
            "Durables", "Transactions", "Jms2", "Access", "Protocols");

    private Main() {}

    public static void main(String[] arguments) throws Exception {
        if (arguments.length == 0) {
            System.err.println("usage: Main BROKER_BINARY [PART_OF_A_NAME]");
            System.exit(2);
        }
        String wanted = arguments.length > 1 ? arguments[1] : "";
        int run = 0;
        int passed = 0;
        Broker broker = new Broker(Path.of(arguments[0]));
        try {
            for (String group : GROUPS) {
                Method[] methods = Class.forName(group).getDeclaredMethods();
                Arrays.sort(methods, Comparator.comparing(Method::getName));
                for (Method check : methods) {
                    String name = group + "." + check.getName();
                    if (Modifier.isPublic(check.getModifiers()) && name.contains(wanted)) {
                        run++;
                        passed += passes(name, check, broker) ? 1 : 0;
                    }
                }
            }
        } finally {
            broker.remove();
        }
        System.out.println(passed + " of " + run + " passed");
        System.exit(run > 0 && passed == run ? 0 : 1);
    }

    private static boolean passes(String name, Method check, Broker broker) throws Exception {
        try (Scene scene = new Scene(broker)) {
            check.invoke(null, scene);
            System.out.println("ok: " + name);
            return true;
        } catch (InvocationTargetException failure) {
            System.out.println("FAILED: " + name + ": " + failure.getCause());
            Arrays.stream(failure.getCause().getStackTrace())
                    .filter(frame -> !frame.getClassName().contains("."))
                    .forEach(frame -> System.out.println("    at " + frame));
            return false;
        }
    }
}
