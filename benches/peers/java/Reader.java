import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** A consumer and what it has read. Java checks CRCs by default. */
class Reader implements AutoCloseable {
    private static final Duration POLL_TIMEOUT = Duration.ofSeconds(1);

    private final Job job;
    private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
    int records;
    long bytes;

    Reader(Job job) {
        this.job = job;
        Map<String, Object> config = Job.connection();
        config.put("auto.offset.reset", "earliest");
        config.put("enable.auto.commit", Job.MODE.equals("idle"));
        if (Job.GROUP) {
            config.put("group.id", job.id());
        }
        if (Job.STYLE.equals("transactions")) {
            config.put("isolation.level", "read_committed");
        }
        if (Job.TUNED) {
            config.put("receive.buffer.bytes", -1);
            config.put("max.poll.records", 10_000);
        }
        consumer = new KafkaConsumer<>(config, new ByteBufferDeserializer(), new ByteBufferDeserializer());
        if (Job.GROUP) {
            consumer.subscribe(job.topics());
        } else {
            consumer.assign(allPartitions());
        }
    }

    void readAll() {
        int stride = Job.number("STRIDE");
        boolean commits = Job.GROUP && Job.MODE.equals("consume");
        for (int committed = 0; records < job.records(); ) {
            poll();
            if (commits && records >= Math.min(job.records(), committed + stride)) {
                consumer.commitSync();
                committed = records;
            }
        }
    }

    void poll() {
        for (ConsumerRecord<ByteBuffer, ByteBuffer> record : consumer.poll(POLL_TIMEOUT)) {
            records++;
            bytes += record.value().remaining();
        }
    }

    @Override
    public void close() {
        consumer.close();
    }

    private List<TopicPartition> allPartitions() {
        List<TopicPartition> partitions = new ArrayList<>();
        for (String topic : job.topics()) {
            for (int index = 0; index < job.partitions(); index++) {
                partitions.add(new TopicPartition(topic, index));
            }
        }
        return partitions;
    }
}
