package main

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const tunedBufferBytes = 16 << 20

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var recordPool = sync.Pool{New: func() any { return new(kgo.Record) }}

// A producer and the records that it sends. franz-go's defaults are idempotence and acks=all.
type writer struct {
	job          *job
	client       *kgo.Client
	keys, values [][]byte
	headers      []kgo.RecordHeader
}

func newWriter(job *job) *writer {
	payload := bytes.TrimSuffix(must(os.ReadFile(text("PAYLOAD"))), []byte("\n"))
	writer := &writer{job: job, values: bytes.Split(payload, []byte("\n"))}
	for key := range number("KEYS") {
		writer.keys = append(writer.keys, []byte(strconv.Itoa(key)))
	}
	for _, header := range list("HEADERS") {
		name, value, _ := strings.Cut(header, "=")
		writer.headers = append(writer.headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}

	options := []kgo.Opt{kgo.ProducerBatchCompression(codecs[text("CODEC")])}
	if job.tuned {
		buffered := kgo.MaxBufferedRecords(tunedBufferBytes / (len(payload) / len(writer.values)))
		options = append(options, buffered, kgo.ProducerLinger(5*time.Millisecond))
	}
	if text("LINGER_MS") != "" {
		linger := time.Duration(number("LINGER_MS")) * time.Millisecond
		options = append(options, kgo.ProducerLinger(linger))
	}
	if job.style == "transactions" {
		options = append(options, kgo.TransactionalID(job.id))
	}
	writer.client = connect(options)
	return writer
}

// Every outcome reaches onOutcome, so the awaited style is the plain one.
func (writer *writer) sendInStyle() {
	job := writer.job
	switch {
	case job.rate > 0:
		writer.sendPaced(0, time.Now(), time.Sleep)
	case job.style == "tasks":
		var tasks sync.WaitGroup
		startOf := func(task int) int { return job.records * task / job.stride }
		for task := range job.stride {
			tasks.Go(func() { writer.sendEach(startOf(task), startOf(task+1)) })
		}
		tasks.Wait()
	case job.style == "transactions":
		for first := 0; first < job.records; first += job.stride {
			check(writer.client.BeginTransaction())
			writer.sendEach(first, first+job.stride)
			check(writer.client.Flush(ctx))
			check(writer.client.EndTransaction(ctx, kgo.TryCommit))
		}
	default:
		writer.sendEach(0, job.records)
	}
	check(writer.client.Flush(ctx))
}

func (writer *writer) sendPaced(first int, start time.Time, sleep func(time.Duration)) {
	perMillisecond := writer.job.rate / 1000
	for next := first; next < writer.job.records; next += perMillisecond {
		sleep(time.Until(writer.job.due(start, next-first)))
		writer.sendEach(next, next+perMillisecond)
	}
}

func (writer *writer) sendEach(first, end int) {
	for index := first; index < min(end, writer.job.records); index++ {
		writer.client.Produce(ctx, writer.record(index), onOutcome)
	}
}

func (writer *writer) write(index int) {
	onOutcome(writer.client.ProduceSync(ctx, writer.record(index)).First())
}

func (writer *writer) record(index int) *kgo.Record {
	record := recordPool.Get().(*kgo.Record)
	*record = kgo.Record{
		Topic:   writer.job.topics[index%len(writer.job.topics)],
		Value:   writer.values[index%len(writer.values)],
		Headers: writer.headers,
	}
	if len(writer.keys) > 0 {
		record.Key = writer.keys[index%len(writer.keys)]
	}
	return record
}

func onOutcome(record *kgo.Record, err error) {
	check(err)
	recordPool.Put(record)
}
