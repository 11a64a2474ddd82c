import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A producer and the records that it sends. Java's defaults are idempotence and acks=all. */
class Writer implements AutoCloseable {
    private static final int TUNED_BUFFER_BYTES = 64 << 20;
    private static final byte[][] VALUES = readValues();
    private static final byte[][] KEYS = toBytes(IntStream.range(0, Job.number("KEYS")).mapToObj(String::valueOf));
    private static final List<Header> HEADERS = readHeaders();
    private static final Callback ON_OUTCOME = Job.STYLE.equals("awaited") ? Writer::checkOutcome : null;

    private final Job job;
    private final String[] topics;
    private final KafkaProducer<byte[], byte[]> producer;

    Writer(Job job) {
        this.job = job;
        topics = job.topics().toArray(String[]::new);
        Map<String, Object> config = Job.connection();
        config.put("compression.type", Job.text("CODEC"));
        if (Job.TUNED) {
            // Each open batch takes all of batch.size from the buffer.
            int share = TUNED_BUFFER_BYTES / (8 * job.partitions() * topics.length);
            config.put("batch.size", Math.max(4096, Math.min(1_000_000, share)));
            config.put("buffer.memory", TUNED_BUFFER_BYTES);
            config.put("send.buffer.bytes", -1);
        }
        if (!Job.text("LINGER_MS").isEmpty()) {
            config.put("linger.ms", Job.number("LINGER_MS"));
        }
        if (Job.STYLE.equals("transactions")) {
            config.put("transactional.id", job.id());
        }
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    void sendInStyle() throws InterruptedException {
        if (job.rate() > 0) {
            sendPaced(0, System.nanoTime());
        } else if (Job.STYLE.equals("tasks")) {
            sendInThreads(Job.number("STRIDE"));
        } else if (Job.STYLE.equals("transactions")) {
            sendInTransactions(Job.number("STRIDE"));
        } else {
            sendEach(0, job.records());
        }
        producer.flush();
    }

    void sendPaced(int first, long start) {
        int perMillisecond = job.rate() / 1000;
        for (int next = first; next < job.records(); next += perMillisecond) {
            LockSupport.parkNanos(job.due(start, next - first) - System.nanoTime());
            sendEach(next, next + perMillisecond);
        }
    }

    /** Writes one record after another, and gives the microseconds that each took. */
    long[] timeWrites() throws Exception {
        long[] latencies = new long[job.records()];
        for (int index = 0; index < latencies.length; index++) {
            long start = System.nanoTime();
            send(index).get();
            latencies[index] = (System.nanoTime() - start) / 1000;
        }
        return latencies;
    }

    Future<RecordMetadata> send(int index) {
        byte[] key = KEYS.length > 0 ? KEYS[index % KEYS.length] : null;
        byte[] value = VALUES[index % VALUES.length];
        String topic = topics[index % topics.length];
        return producer.send(new ProducerRecord<>(topic, null, key, value, HEADERS), ON_OUTCOME);
    }

    @Override
    public void close() {
        producer.close();
    }

    private void sendEach(int first, int end) {
        for (int index = first; index < Math.min(end, job.records()); index++) {
            send(index);
        }
    }

    private void sendInThreads(int count) throws InterruptedException {
        List<Thread> threads = new ArrayList<>();
        for (long share = 0; share < count; share++) {
            int first = (int) (job.records() * share / count);
            int end = (int) (job.records() * (share + 1) / count);
            threads.add(new Thread(() -> sendEach(first, end)));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private void sendInTransactions(int size) {
        producer.initTransactions();
        for (int first = 0; first < job.records(); first += size) {
            producer.beginTransaction();
            sendEach(first, first + size);
            producer.commitTransaction();
        }
    }

    private static void checkOutcome(RecordMetadata written, Exception error) {
        if (error != null) {
            Driver.fail(error);
        }
    }

    private static byte[][] readValues() {
        try {
            return toBytes(Stream.of(Files.readString(Path.of(Job.text("PAYLOAD")), ISO_8859_1).split("\n")));
        } catch (IOException error) {
            throw new IllegalStateException("cannot read the payload", error);
        }
    }

    /** Null if there are none, which spares each record a copy of an empty list. */
    private static List<Header> readHeaders() {
        List<Header> headers = new ArrayList<>();
        for (String header : Job.list("HEADERS")) {
            String[] parts = header.split("=", 2);
            headers.add(new RecordHeader(parts[0], parts[1].getBytes(ISO_8859_1)));
        }
        return headers.isEmpty() ? null : headers;
    }

    private static byte[][] toBytes(Stream<String> texts) {
        return texts.map(text -> text.getBytes(ISO_8859_1)).toArray(byte[][]::new);
    }
}
