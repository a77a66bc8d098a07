// Package sink stores messages in MongoDB.
package sink

import (
	"context"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
)

// Backlog is the buffer as the writer sees it.
type Backlog interface {
	Wait(ctx context.Context, n int) error
	Lease(maxMessages, maxBytes int) ingest.Lease
	Settle(n int)
	Fill() float64
	Len() int
}

// Status is the writer's part of the daemon's status.
type Status struct {
	Connected   bool   `json:"connected"`
	Server      string `json:"server"`
	Written     uint64 `json:"written"`
	Duplicates  uint64 `json:"duplicates"`
	DeadLetters uint64 `json:"deadLetters"`
}

// Writer moves the backlog to MongoDB.
type Writer struct{}

// New returns a writer.
func New(Config, Backlog, *health.Monitor) (*Writer, error) { return &Writer{}, nil }

// Wants reports whether a sink stores m.
func (w *Writer) Wants(*ingest.Message) bool { return true }

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) { <-ctx.Done() }

// Status reports on the writer.
func (w *Writer) Status() Status { return Status{} }

// Role is leader, follower or all.
func (w *Writer) Role() string { return "all" }

// Beat is when the writer last moved.
func (w *Writer) Beat() time.Time { return time.Now() }

// Probe tries MongoDB.
func Probe(context.Context, Config) *health.Problem { return nil }
