package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type job struct {
	mode, style, id       string
	topics                []string
	records, stride, rate int
	group, tuned          bool
}

func readJob() *job {
	return &job{
		mode:    text("MODE"),
		style:   text("STYLE"),
		id:      text("ID"),
		topics:  list("TOPICS"),
		records: number("RECORDS"),
		stride:  number("STRIDE"),
		rate:    number("RATE"),
		group:   text("GROUP") == "true",
		tuned:   text("TUNED") == "true",
	}
}

// When a paced run's record is due.
func (job *job) due(start time.Time, index int) time.Time {
	return start.Add(time.Duration(index*1000/job.rate) * time.Millisecond)
}

func connect(options []kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(list("BOOTSTRAP")...))
	if ca := text("TLS_CA"); ca != "" {
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(must(os.ReadFile(ca)))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}))
	}
	return must(kgo.NewClient(options...))
}

func text(name string) string { return os.Getenv("JOB_" + name) }

func number(name string) int { return must(strconv.Atoi(text(name))) }

func list(name string) []string {
	return strings.FieldsFunc(text(name), func(letter rune) bool { return letter == ',' })
}
