package main

import "github.com/twmb/franz-go/pkg/kgo"

// A consumer and what it has read. franz-go checks CRCs by default.
type reader struct {
	client *kgo.Client
	report
}

func newReader(job *job) *reader {
	options := []kgo.Opt{kgo.ConsumeTopics(job.topics...)}
	if job.group {
		options = append(options, kgo.ConsumerGroup(job.id))
		if job.mode != "idle" {
			options = append(options, kgo.DisableAutoCommit())
		}
	}
	if job.style == "transactions" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return &reader{client: connect(options)}
}

func (reader *reader) poll() {
	fetches := reader.client.PollFetches(ctx)
	check(fetches.Err())
	fetches.EachRecord(func(record *kgo.Record) {
		reader.Records++
		reader.Bytes += len(record.Value)
	})
}

func (reader *reader) readUntil(records int) {
	for reader.Records < records {
		reader.poll()
	}
}
