import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.LogDirDescription;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RetriableException;

/**
 * Creates, inspects and deletes the harness's topics. Each line of input is a command, and each
 * answer is a number, or else a sentence that says what failed.
 *
 * <p>It deletes no topic that it did not create, and all that it did create when its input ends.
 */
public class Steward {
    private static final int NEW_TOPIC_ATTEMPTS = 3000;

    private final Admin admin;
    /** The topics that it created, with their numbers of partitions. */
    private final Map<String, Integer> own = new HashMap<>();

    private Steward() {
        Map<String, Object> config = Job.connection();
        config.put("retry.backoff.ms", 10);
        config.put("retry.backoff.max.ms", 50);
        admin = Admin.create(config);
    }

    static void main(String[] arguments) throws Exception {
        Steward steward = new Steward();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            List<String> words = List.of(line.split(" "));
            try {
                System.out.println(steward.obey(words.get(0), words.subList(1, words.size())));
            } catch (ExecutionException error) {
                System.out.println(error.getCause().toString().replace('\n', ' '));
            }
        }
        steward.delete(List.copyOf(steward.own.keySet()));
    }

    private long obey(String command, List<String> words) throws Exception {
        return switch (command) {
            case "brokers" -> brokers().size();
            case "create" -> create(Integer.parseInt(words.get(0)), words.subList(1, words.size()));
            case "delete" -> delete(words);
            case "ends" -> endOffsets(words);
            case "stored" -> storedBytes(words);
            case "committed" -> committedOffsets(words.get(0));
            default -> throw new IllegalArgumentException(command);
        };
    }

    private List<Integer> brokers() throws Exception {
        return admin.describeCluster().nodes().get().stream().map(Node::id).toList();
    }

    /** Returns once every partition's leader answers, so that no client is charged for retries. */
    private long create(int partitions, List<String> topics) throws Exception {
        List<NewTopic> wanted = new ArrayList<>();
        for (String topic : topics) {
            NewTopic described = new NewTopic(topic, Optional.of(partitions), Optional.empty());
            wanted.add(described.configs(Map.of("cleanup.policy", "delete", "compression.type", "producer")));
        }
        ExecutionException refusal = null;
        for (var creation : admin.createTopics(wanted).values().entrySet()) {
            try {
                creation.getValue().get();
                own.put(creation.getKey(), partitions);
            } catch (ExecutionException error) {
                refusal = error;
            }
        }
        if (refusal != null) {
            throw refusal;
        }
        return onceKnown(() -> endOffsets(topics));
    }

    private long delete(List<String> topics) throws Exception {
        List<String> doomed = topics.stream().filter(own::containsKey).toList();
        admin.deleteTopics(doomed).all().get();
        doomed.forEach(own::remove);
        return doomed.size();
    }

    private long endOffsets(List<String> topics) throws Exception {
        Map<TopicPartition, OffsetSpec> wanted = new HashMap<>();
        for (String topic : topics) {
            for (int index = 0; index < own.get(topic); index++) {
                wanted.put(new TopicPartition(topic, index), OffsetSpec.latest());
            }
        }
        var ends = admin.listOffsets(wanted).all().get().values();
        return ends.stream().mapToLong(end -> end.offset()).sum();
    }

    /** The size of each partition's largest replica, in total. */
    private long storedBytes(List<String> topics) throws Exception {
        Map<TopicPartition, Long> sizes = new HashMap<>();
        for (var folders : admin.describeLogDirs(brokers()).allDescriptions().get().values()) {
            for (LogDirDescription folder : folders.values()) {
                folder.replicaInfos().forEach((partition, replica) -> {
                    if (topics.contains(partition.topic())) {
                        sizes.merge(partition, replica.size(), Math::max);
                    }
                });
            }
        }
        return sizes.values().stream().mapToLong(Long::longValue).sum();
    }

    private long committedOffsets(String group) throws Exception {
        var commits = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        return commits.values().stream().mapToLong(commit -> commit.offset()).sum();
    }

    /** A broker may hear of a topic some time after the controller has created it. */
    private static long onceKnown(Callable<Long> question) throws Exception {
        for (int attempt = 1; ; attempt++) {
            try {
                return question.call();
            } catch (ExecutionException error) {
                if (attempt == NEW_TOPIC_ATTEMPTS || !(error.getCause() instanceof RetriableException)) {
                    throw error;
                }
                Thread.sleep(10);
            }
        }
    }
}
