import java.io.IOException;
import java.util.Arrays;

/**
 * The driver of Kafka's Java client. The crate in benches/job says what a driver does.
 *
 * <p>It warms up before it says that it is ready, and the harness charges it only from then.
 */
public class Driver {
    private static final int WARMUP_ROUNDS = 2;
    private static final int WARMUP_PARTITIONS = 6;
    private static final long COMPILER_SETTLING_MS = 1000;

    static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        new Thread(Driver::exitWithInput).start();
        Job job = Job.read();
        if (!Job.text("WARMUP_TOPIC").isEmpty()) {
            warmUp(job);
        }
        switch (Job.MODE) {
            case "produce" -> produce(job);
            case "consume" -> consume(job);
            case "write" -> timeWrites(job);
            case "latency" -> timeEndToEnd(job);
            default -> idle(job);
        }
    }

    /** Runs the code that the job will, and reads the job's own backlog where it has one. */
    private static void warmUp(Job job) throws Exception {
        int records = Job.number("WARMUP_RECORDS");
        boolean hasBacklog = Job.MODE.equals("consume") && job.rate() == 0;
        boolean reads = Job.MODE.equals("consume") || Job.MODE.equals("latency");
        for (int round = 0; round < WARMUP_ROUNDS; round++) {
            String id = job.id() + "-warmup" + round;
            Job warmup = hasBacklog
                    ? new Job(job.topics(), job.partitions(), records, 0, id)
                    : new Job(Job.list("WARMUP_TOPIC"), WARMUP_PARTITIONS, records / WARMUP_ROUNDS, 0, id);
            if (!hasBacklog) {
                try (Writer writer = new Writer(warmup)) {
                    if (Job.MODE.equals("write")) {
                        writer.timeWrites();
                    } else {
                        writer.sendInStyle();
                    }
                }
            }
            if (reads) {
                try (Reader reader = new Reader(warmup)) {
                    reader.readAll();
                }
            }
        }
        Thread.sleep(COMPILER_SETTLING_MS);
    }

    private static void produce(Job job) throws Exception {
        System.out.println("ready");
        new Writer(job).sendInStyle();
        report(0, 0);
    }

    private static void consume(Job job) {
        System.out.println("ready");
        Reader reader = new Reader(job);
        reader.readAll();
        report(reader.records, reader.bytes);
    }

    private static void timeWrites(Job job) throws Exception {
        Writer writer = new Writer(job);
        System.out.println("ready");
        report(0, 0, writer.timeWrites());
    }

    /** The first record is not timed: once it has arrived, both sides are connected. */
    private static void timeEndToEnd(Job job) throws Exception {
        Writer writer = new Writer(job);
        Reader reader = new Reader(job);
        System.out.println("ready");
        writer.send(0).get();
        while (reader.records == 0) {
            reader.poll();
        }

        long start = System.nanoTime();
        new Thread(() -> writer.sendPaced(1, start)).start();
        long[] latencies = new long[job.records() - 1];
        for (int timed = 0; timed < latencies.length; ) {
            reader.poll();
            for (; timed < reader.records - 1; timed++) {
                latencies[timed] = (System.nanoTime() - job.due(start, timed)) / 1000;
            }
        }
        report(reader.records, reader.bytes, latencies);
    }

    private static void idle(Job job) throws Exception {
        new Writer(job).sendInStyle();
        Reader reader = new Reader(job);
        reader.readAll();
        System.out.println("ready");
        while (true) {
            reader.poll();
        }
    }

    private static void report(int records, long bytes, long... latencies) {
        System.out.println(new StringBuilder("{\"records\":").append(records)
                .append(",\"bytes\":").append(bytes)
                .append(",\"latencies_us\":").append(Arrays.toString(latencies))
                .append("}"));
    }

    private static void exitWithInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException error) {
            fail(error);
        }
        Runtime.getRuntime().halt(0);
    }

    static void fail(Throwable error) {
        System.err.println(error);
        Runtime.getRuntime().halt(1);
    }
}
