import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The job in the environment. A warm-up runs copies of it with other topics and sizes. */
record Job(List<String> topics, int partitions, int records, int rate, String id) {
    static final String MODE = text("MODE");
    static final String STYLE = text("STYLE");
    static final boolean GROUP = text("GROUP").equals("true");
    static final boolean TUNED = text("TUNED").equals("true");

    static Job read() {
        return new Job(
                list("TOPICS"), number("PARTITIONS"), number("RECORDS"), number("RATE"), text("ID"));
    }

    /** When a paced run's record is due, on the clock of {@code System.nanoTime}. */
    long due(long start, int index) {
        return start + index * 1000L / rate * 1_000_000;
    }

    static Map<String, Object> connection() {
        Map<String, Object> config = new HashMap<>();
        config.put("bootstrap.servers", text("BOOTSTRAP"));
        if (!text("TLS_CA").isEmpty()) {
            config.put("security.protocol", "SSL");
            config.put("ssl.truststore.type", "PEM");
            config.put("ssl.truststore.location", text("TLS_CA"));
        }
        return config;
    }

    static String text(String name) {
        return System.getenv().getOrDefault("JOB_" + name, "");
    }

    static int number(String name) {
        return Integer.parseInt(text(name));
    }

    static List<String> list(String name) {
        return text(name).isEmpty() ? List.of() : List.of(text(name).split(","));
    }
}
