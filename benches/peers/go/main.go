// The driver of franz-go. The crate in benches/job says what a driver does.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"syscall"
	"time"
)

var ctx = context.Background()

type report struct {
	Records     int     `json:"records"`
	Bytes       int     `json:"bytes"`
	LatenciesUs []int64 `json:"latencies_us,omitempty"`
}

func main() {
	job := readJob()
	if job.tuned {
		debug.SetGCPercent(400)
	}
	modes := map[string]func() report{
		"produce": job.produce,
		"consume": job.consume,
		"write":   job.timeWrites,
		"latency": job.timeEndToEnd,
		"idle":    job.idle,
	}
	go func() { check(json.NewEncoder(os.Stdout).Encode(modes[job.mode]())) }()
	must(io.Copy(io.Discard, os.Stdin))
}

func (job *job) produce() report {
	writer := newWriter(job)
	fmt.Println("ready")
	writer.sendInStyle()
	return report{}
}

func (job *job) consume() report {
	reader := newReader(job)
	fmt.Println("ready")
	for committed := 0; reader.Records < job.records; {
		reader.poll()
		if job.group && reader.Records >= min(job.records, committed+job.stride) {
			check(reader.client.CommitUncommittedOffsets(ctx))
			committed = reader.Records
		}
	}
	return reader.report
}

func (job *job) timeWrites() (timed report) {
	writer := newWriter(job)
	fmt.Println("ready")
	for index := range job.records {
		start := time.Now()
		writer.write(index)
		timed.LatenciesUs = append(timed.LatenciesUs, time.Since(start).Microseconds())
	}
	return timed
}

// The first record is not timed: once it has arrived, both sides are connected.
func (job *job) timeEndToEnd() report {
	writer, reader := newWriter(job), newReader(job)
	fmt.Println("ready")
	writer.write(0)
	reader.readUntil(1)

	start := time.Now()
	go writer.sendPaced(1, start, sleepExactly)
	for reader.Records < job.records {
		timed := reader.Records - 1
		reader.poll()
		for ; timed < reader.Records-1; timed++ {
			latency := time.Since(job.due(start, timed))
			reader.LatenciesUs = append(reader.LatenciesUs, latency.Microseconds())
		}
	}
	return reader.report
}

func (job *job) idle() report {
	newWriter(job).sendInStyle()
	reader := newReader(job)
	reader.readUntil(job.records)
	fmt.Println("ready")
	for {
		reader.poll()
	}
}

// Go's timer is up to a millisecond late, which would count against the client.
func sleepExactly(duration time.Duration) {
	left := syscall.NsecToTimespec(max(0, duration.Nanoseconds()))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
