import java.util.List;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;

/** Prints every property of Java's clients with its default, in the form that they log. */
public class Defaults {
    public static void main(String[] arguments) {
        var clients = List.of(
            AdminClientConfig.configDef(), ProducerConfig.configDef(), ConsumerConfig.configDef());
        for (var client : clients) {
            for (var key : client.configKeys().values()) {
                System.out.println(key.name + " = " + (key.hasDefault() ? key.defaultValue : ""));
            }
        }
    }
}
