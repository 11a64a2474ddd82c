import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.GroupIdNotFoundException;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;
import org.apache.kafka.common.serialization.*;

/**
 * Runs commands with Kafka's Java client, side by side, until standard input ends.
 *
 * <p>A request is one line of JSON: a {@link Request}. Its answer is two: a {@link Status}, then
 * the result, which can be large and so is parsed only by its caller. Bytes travel as base64.
 */
public final class Witness {
    record Request(long id, String command, String bootstrap, JsonNode arguments) {}
    record Status(long id, String error) {}

    record Topic(String topic, int partitions, short replication,
            Map<Integer, List<Integer>> placement, Map<String, String> configs) {}
    record Partition(Integer leader, List<Integer> replicas, List<Integer> inSync) {}

    record Group(int coordinator, String state, String protocol, String assignor,
            List<Member> members) {}
    record Member(String id, String clientId, String instanceId, List<Assigned> assignment) {}
    record Assigned(String topic, int partition) {}
    record Committed(String topic, int partition, long offset, String metadata) {}

    record Header(String key, byte[] value) {}
    record Stored(int partition, long offset, long timestamp, byte[] key, byte[] value,
            List<Header> headers) {}
    record Unsent(Integer partition, Long timestamp, byte[] key, byte[] value,
            List<Header> headers) {}
    record Write(String topic, Map<String, String> settings, List<Unsent> records) {}
    record Position(int partition, long offset) {}
    record Transaction(Producer<byte[], byte[]> producer, List<TopicPartition> partitions) {}

    private static final Duration PATIENCE = Duration.ofSeconds(60);
    private static final Duration METADATA_LAG = Duration.ofSeconds(3);
    private static final Duration POLL_INTERVAL = Duration.ofMillis(50);
    /** Short, so that a query that went to a frozen broker is soon tried on another. */
    private static final int QUERY_TIMEOUT_MS = 3_000;
    /** Long, because a change that is sent twice fails the second time. */
    private static final int CHANGE_TIMEOUT_MS = 30_000;

    private static final Comparator<TopicPartition> PARTITION_ORDER =
            Comparator.comparing(TopicPartition::topic).thenComparing(TopicPartition::partition);
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Map<String, Transaction> OPEN_TRANSACTIONS = new ConcurrentHashMap<>();

    private final Request request;

    private Witness(Request request) {
        this.request = request;
    }

    static void main() throws IOException {
        var workers = Executors.newCachedThreadPool();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (var line = input.readLine(); line != null; line = input.readLine()) {
                workers.submit(new Witness(JSON.readValue(line, Request.class))::answer);
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
        }
        // Idle workers would keep a JVM alive that reads no more requests.
        Runtime.getRuntime().halt(0);
    }

    private Void answer() throws IOException {
        byte[] result = {};
        String error = null;
        try {
            result = JSON.writeValueAsBytes(runOnceTopicIsKnown());
        } catch (Throwable failure) {
            error = failure + (failure.getCause() == null ? "" : ", from " + failure.getCause());
        }
        var status = JSON.writeValueAsBytes(new Status(request.id, error));
        synchronized (System.out) {
            for (var line : List.of(status, result)) {
                System.out.write(line);
                System.out.println();
            }
        }
        return null;
    }

    /** A broker learns of a topic a moment after its creation, or after its own restart. */
    private Object runOnceTopicIsKnown() throws Exception {
        var deadline = Instant.now().plus(METADATA_LAG);
        while (true) {
            try {
                return run();
            } catch (ExecutionException | UnknownTopicOrPartitionException failure) {
                var cause = Objects.requireNonNullElse(failure.getCause(), failure);
                var unknown = cause instanceof UnknownTopicOrPartitionException;
                if (!unknown || Instant.now().isAfter(deadline)) {
                    throw failure;
                }
                Thread.sleep(POLL_INTERVAL.toMillis());
            }
        }
    }

    private Object run() throws Exception {
        return switch (request.command) {
            case "read" -> read();
            case "write" -> write();
            case "begin" -> begin();
            case "commit", "abort", "abandon" -> endTransaction();
            case "partitions", "group", "committedOffsets" -> query();
            default -> change();
        };
    }

    private Object query() throws Exception {
        try (var admin = Admin.create(settings(QUERY_TIMEOUT_MS))) {
            return switch (request.command) {
                case "partitions" -> partitions(admin);
                case "group" -> group(admin);
                default -> committedOffsets(admin);
            };
        }
    }

    private Void change() throws Exception {
        try (var admin = Admin.create(settings(CHANGE_TIMEOUT_MS))) {
            switch (request.command) {
                case "createTopic" -> createTopic(admin);
                case "deleteTopic" -> deleteTopic(admin);
                case "addPartitions" -> addPartitions(admin);
                case "setTopicConfig" -> setTopicConfig(admin);
                case "deleteRecords" -> deleteRecords(admin);
                default -> throw new IllegalArgumentException("no command " + request.command);
            }
        }
        return null;
    }

    private void createTopic(Admin admin) throws Exception {
        var wanted = JSON.treeToValue(request.arguments, Topic.class);
        var placed = !wanted.placement.isEmpty();
        var topic = placed
                ? new NewTopic(wanted.topic, wanted.placement)
                : new NewTopic(wanted.topic, wanted.partitions, wanted.replication);
        admin.createTopics(List.of(topic.configs(wanted.configs))).all().get();
        awaitLeaders(placed ? wanted.placement.size() : wanted.partitions);
    }

    private void deleteTopic(Admin admin) throws Exception {
        admin.deleteTopics(List.of(topic())).all().get();
        await("the topic to go", () -> !admin.listTopics().names().get().contains(topic()));
    }

    private void addPartitions(Admin admin) throws Exception {
        var total = argument("total").asInt();
        admin.createPartitions(Map.of(topic(), NewPartitions.increaseTo(total))).all().get();
        awaitLeaders(total);
    }

    private void awaitLeaders(int count) {
        try (var consumer = consumer("read_uncommitted")) {
            consumer.endOffsets(firstPartitions(count));
        }
    }

    private void setTopicConfig(Admin admin) throws Exception {
        var topic = new ConfigResource(ConfigResource.Type.TOPIC, topic());
        var entry = new ConfigEntry(argument("key").asText(), argument("value").asText());
        var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
        admin.incrementalAlterConfigs(Map.of(topic, List.of(change))).all().get();
        await("the new value", () -> {
            var config = admin.describeConfigs(List.of(topic)).all().get().get(topic);
            return entry.value().equals(config.get(entry.name()).value());
        });
    }

    private void deleteRecords(Admin admin) throws Exception {
        var partition = new TopicPartition(topic(), argument("partition").asInt());
        var records = RecordsToDelete.beforeOffset(argument("below").asLong());
        admin.deleteRecords(Map.of(partition, records)).all().get();
    }

    private List<Partition> partitions(Admin admin) throws Exception {
        var topic = admin.describeTopics(List.of(topic())).allTopicNames().get().get(topic());
        var partitions = new ArrayList<Partition>();
        for (var each : topic.partitions()) {
            var offline = each.leader() == null || each.leader().isEmpty();
            var leader = offline ? null : each.leader().id();
            partitions.add(new Partition(leader, ids(each.replicas()), ids(each.isr())));
        }
        return partitions;
    }

    private static List<Integer> ids(List<Node> brokers) {
        return brokers.stream().map(Node::id).toList();
    }

    private Group group(Admin admin) throws Exception {
        var id = argument("group").asText();
        ConsumerGroupDescription group;
        try {
            group = admin.describeConsumerGroups(List.of(id)).all().get().get(id);
        } catch (ExecutionException failure) {
            if (failure.getCause() instanceof GroupIdNotFoundException) {
                return null;
            }
            throw failure;
        }
        // That is how brokers before 4.0 describe a group that they do not know.
        if (group.groupState() == GroupState.DEAD) {
            return null;
        }
        return new Group(group.coordinator().id(), group.groupState().toString(),
                group.type().toString(), group.partitionAssignor(),
                group.members().stream().map(Witness::member).toList());
    }

    private static Member member(MemberDescription member) {
        var assignment = member.assignment().topicPartitions().stream()
                .sorted(PARTITION_ORDER)
                .map(each -> new Assigned(each.topic(), each.partition()))
                .toList();
        var instanceId = member.groupInstanceId().orElse(null);
        return new Member(member.consumerId(), member.clientId(), instanceId, assignment);
    }

    private List<Committed> committedOffsets(Admin admin) throws Exception {
        var listing = admin.listConsumerGroupOffsets(argument("group").asText());
        var offsets = new TreeMap<TopicPartition, OffsetAndMetadata>(PARTITION_ORDER);
        offsets.putAll(listing.partitionsToOffsetAndMetadata().get());
        offsets.values().removeIf(Objects::isNull);
        var committed = new ArrayList<Committed>();
        offsets.forEach((at, commit) -> committed.add(
                new Committed(at.topic(), at.partition(), commit.offset(), commit.metadata())));
        return committed;
    }

    private List<Stored> read() throws Exception {
        var records = new ArrayList<Stored>();
        try (var consumer = consumer(argument("isolation").asText())) {
            var partitions = firstPartitions(consumer.partitionsFor(topic()).size());
            if (partitions.isEmpty()) {
                throw new UnknownTopicOrPartitionException(topic() + " does not exist");
            }
            var ends = consumer.endOffsets(partitions);
            consumer.assign(partitions);
            await("the end of the topic", Duration.ZERO, () -> {
                consumer.poll(POLL_INTERVAL).forEach(record -> records.add(stored(record)));
                return partitions.stream().allMatch(at -> consumer.position(at) >= ends.get(at));
            });
        }
        records.sort(Comparator.comparingInt(Stored::partition));
        return records;
    }

    private static Stored stored(ConsumerRecord<byte[], byte[]> record) {
        var headers = new ArrayList<Header>();
        record.headers().forEach(header -> headers.add(new Header(header.key(), header.value())));
        return new Stored(record.partition(), record.offset(), record.timestamp(), record.key(),
                record.value(), headers);
    }

    private List<Position> write() throws Exception {
        var write = JSON.treeToValue(request.arguments, Write.class);
        try (var producer = producer(write.settings)) {
            return send(producer, write);
        }
    }

    private String begin() throws Exception {
        var write = JSON.treeToValue(request.arguments, Write.class);
        var id = "witness-" + UUID.randomUUID();
        write.settings.putIfAbsent("transactional.id", id);
        write.settings.putIfAbsent("transaction.timeout.ms", "600000");
        var producer = producer(write.settings);
        try {
            producer.initTransactions();
            producer.beginTransaction();
            var partitions = send(producer, write).stream()
                    .map(position -> new TopicPartition(write.topic, position.partition))
                    .distinct()
                    .toList();
            OPEN_TRANSACTIONS.put(id, new Transaction(producer, partitions));
            return id;
        } catch (Exception failure) {
            producer.close(Duration.ZERO);
            throw failure;
        }
    }

    private Void endTransaction() throws Exception {
        var transaction = OPEN_TRANSACTIONS.remove(argument("transaction").asText());
        try {
            if (request.command.equals("commit")) {
                awaitMarkers(transaction.partitions, transaction.producer::commitTransaction);
            } else if (request.command.equals("abort")) {
                awaitMarkers(transaction.partitions, transaction.producer::abortTransaction);
            }
        } finally {
            // Given any time at all, the producer would abort an abandoned transaction.
            transaction.producer.close(Duration.ZERO);
        }
        return null;
    }

    /** The coordinator answers before it writes the markers, so a prompt read would stop short. */
    private void awaitMarkers(List<TopicPartition> partitions, Runnable end) throws Exception {
        try (var consumer = consumer("read_uncommitted")) {
            var before = consumer.endOffsets(partitions);
            end.run();
            await("the transaction's markers", () -> {
                var after = consumer.endOffsets(partitions);
                return partitions.stream().allMatch(at -> after.get(at) > before.get(at));
            });
        }
    }

    private static List<Position> send(Producer<byte[], byte[]> producer, Write write)
            throws Exception {
        var deliveries = new ArrayList<Future<RecordMetadata>>();
        for (var each : write.records) {
            var record = new ProducerRecord<>(
                    write.topic, each.partition, each.timestamp, each.key, each.value);
            each.headers.forEach(header -> record.headers().add(header.key, header.value));
            var delivery = producer.send(record);
            // Or else every later record would wait its own minute for a topic that is missing.
            if (delivery.isDone()) {
                delivery.get();
            }
            deliveries.add(delivery);
        }
        producer.flush();
        var positions = new ArrayList<Position>();
        for (var delivery : deliveries) {
            positions.add(new Position(delivery.get().partition(), delivery.get().offset()));
        }
        return positions;
    }

    private Producer<byte[], byte[]> producer(Map<String, String> overrides) {
        var settings = settings(CHANGE_TIMEOUT_MS);
        settings.put("delivery.timeout.ms", (int) PATIENCE.toMillis());
        settings.putAll(overrides);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private Consumer<byte[], byte[]> consumer(String isolation) {
        var settings = settings(QUERY_TIMEOUT_MS);
        settings.put("isolation.level", isolation);
        settings.put("auto.offset.reset", "earliest");
        settings.put("allow.auto.create.topics", false);
        settings.put("max.poll.records", 100_000);
        // Closing waits for the last fetch, which is parked at the end of the log.
        settings.put("fetch.max.wait.ms", 20);
        var bytes = new ByteArrayDeserializer();
        return new KafkaConsumer<>(settings, bytes, bytes);
    }

    private Map<String, Object> settings(int requestTimeoutMs) {
        return new HashMap<>(Map.of(
                "bootstrap.servers", request.bootstrap,
                "client.id", "witness-" + request.id,
                "request.timeout.ms", requestTimeoutMs,
                "retry.backoff.ms", 25,
                "enable.metrics.push", false,
                "metric.reporters", ""));
    }

    private List<TopicPartition> firstPartitions(int count) {
        return IntStream.range(0, count).mapToObj(at -> new TopicPartition(topic(), at)).toList();
    }

    private String topic() {
        return argument("topic").asText();
    }

    private JsonNode argument(String name) {
        return request.arguments.required(name);
    }

    private static void await(String what, Callable<Boolean> condition) throws Exception {
        await(what, POLL_INTERVAL, condition);
    }

    private static void await(String what, Duration pause, Callable<Boolean> condition)
            throws Exception {
        var deadline = Instant.now().plus(PATIENCE);
        while (!condition.call()) {
            if (Instant.now().isAfter(deadline)) {
                throw new TimeoutException("waited " + PATIENCE.toSeconds() + " s for " + what);
            }
            Thread.sleep(pause.toMillis());
        }
    }
}
