module franz

go 1.27.0

require github.com/twmb/franz-go v1.22.6

require (
	github.com/klauspost/compress v1.21.1 // indirect
	github.com/pierrec/lz4/v4 v4.2.1 // indirect
	github.com/twmb/franz-go/pkg/kmsg v1.15.3 // indirect
)
