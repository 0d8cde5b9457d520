import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** A broker on free loopback ports, and the commands that are run beside it. */
final class Broker {
    static final String PASSWORD = "open-sesame";

    private static final String CONFIG = """
            [tls]
            certificate = "tls/server.pem"
            key = "tls/server.key"
            client_ca = "tls/ca.pem"

            [[user]]
            name = "app"
            password_env = "CHECK_PASSWORD"

            [[user]]
            name = "fenced"
            password_env = "CHECK_PASSWORD"
            certificate = true
            acl = "fence"

            [[acl]]
            name = "fence"
            publish.exceptions = ["yard/>"]
            subscribe.exceptions = ["yard/>"]
            """;

    final Path directory = Files.createTempDirectory("topicmesh-jms");
    private final String binary;
    private Process process;

    Broker(Path binary) throws Exception {
        this.binary = binary.toAbsolutePath().toString();
        Files.writeString(directory.resolve("broker.toml"), CONFIG);
        run(this.binary, "cert", "ca");
        run(this.binary, "cert", "server");
        run(this.binary, "cert", "client", "fenced");
        start("0");
    }

    private void start(String amqpPort) throws Exception {
        ProcessBuilder serve = new ProcessBuilder(
                binary, "serve", "--config", "broker.toml", "--log-level", "info",
                "--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0",
                "--amqp", "127.0.0.1:" + amqpPort, "--amqps", "127.0.0.1:0");
        serve.environment().put("CHECK_PASSWORD", PASSWORD);
        process = serve.directory(directory.toFile())
                .redirectError(directory.resolve("broker.log").toFile())
                .start();
        Expect.eventually("the broker listens", () ->
                port("MQTT") != null && port("HTTP") != null && port("AMQP") != null && port("AMQPS") != null);
    }

    /** Kills the broker without warning, and starts it on the same data and AMQP port. */
    void crash() throws Exception {
        String amqpPort = port("AMQP");
        process.destroyForcibly().waitFor();
        start(amqpPort);
    }

    void remove() throws IOException, InterruptedException {
        process.destroyForcibly().waitFor();
        try (Stream<Path> paths = Files.walk(directory)) {
            for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(path);
            }
        }
    }

    String port(String protocol) throws IOException {
        Matcher line = Pattern.compile("listening for " + protocol + " on 127.0.0.1:(\\d+)\n")
                .matcher(Files.readString(directory.resolve("broker.log")));
        return line.find() ? line.group(1) : null;
    }

    /** Runs `topicmesh queue` as the administrator. */
    String queue(String verb, String name, String... options) throws Exception {
        return run(List.of(binary, "queue", verb, name, "--server", "http://127.0.0.1:" + port("HTTP")), options);
    }

    /** Runs one of Mosquitto's clients as the user "app". */
    String mosquitto(String client, String... options) throws Exception {
        return run(List.of(client, "-V", "5", "-q", "1", "-h", "127.0.0.1", "-p", port("MQTT"),
                "-u", "app", "-P", PASSWORD), options);
    }

    /** Runs curl as the user "app". */
    String curl(String path, String... options) throws Exception {
        return run(List.of("curl", "-sS", "--fail-with-body", "--noproxy", "*", "-u", "app:" + PASSWORD,
                "http://127.0.0.1:" + port("HTTP") + path), options);
    }

    String run(String... words) throws Exception {
        return run(List.of(), words);
    }

    private String run(List<String> first, String... rest) throws Exception {
        List<String> words = new ArrayList<>(first);
        words.addAll(List.of(rest));
        Process command = new ProcessBuilder(words).directory(directory.toFile()).redirectErrorStream(true).start();
        if (!command.waitFor(Expect.PATIENCE, TimeUnit.MILLISECONDS)) {
            command.destroyForcibly();
            throw new AssertionError(words + " did not end");
        }
        String output = new String(command.getInputStream().readAllBytes(), StandardCharsets.UTF_8).strip();
        Expect.that(command.exitValue() == 0, words + " succeeds: " + output);
        return output;
    }
}
