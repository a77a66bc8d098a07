package buffer

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/wal"
)

func scanAll(t *testing.T, dir string) (all []ingest.Message, report Report) {
	t.Helper()
	report, err := Scan(dir, func(messages []ingest.Message) error {
		all = append(all, messages...)
		return nil
	}, func(wal.Damage) {})
	check(t, err)
	return all, report
}

func TestExportedLinesImportAsTheyWere(t *testing.T) {
	t.Parallel()
	from := open(t, durable(t))
	from.putBatch(withIDs(ingest.Batch{Messages: everything()}, 1, 2))
	messages, report := scanAll(t, from.cfg.Dir)
	want(t, "messages", report.Messages, len(everything()))
	want(t, "held ids", report.Unreleased, 2)
	var lines []byte
	for _, m := range messages {
		lines = append(m.AppendLineFields(append(lines, '{')), "}\n"...)
	}

	to := open(t, durable(t))
	to.putBatch(withIDs(ingest.Batch{Messages: everything()[:1]}, 9))
	_, err := Import(to.cfg, bytes.NewReader(lines))
	want(t, "refused beside a daemon", errors.Is(err, ErrLocked), true)
	check(t, to.Close())
	n, err := Import(to.cfg, bytes.NewReader(lines))
	check(t, err)
	want(t, "imported", n, len(messages))

	to.start(to.cfg)
	lease := to.Lease(100, 1<<20)
	wantMessages(t, lease.Messages, slices.Concat(everything()[:1], everything()))
	want(t, "recovered", lease.Recovered, true)
	wantAll(t, "held ids", to.Unreleased(), exchanges(9))
}

func TestImportTakesWhatPeopleWrite(t *testing.T) {
	t.Parallel()
	cfg := defaults(t)
	const line = `{"topic":"a","payload":"x","reason":"unknown fields are ignored"}`
	_, err := Import(cfg, strings.NewReader("\ufeff"+line+"\r\n\r\n \n"+line))
	check(t, err)
	got, _ := scanAll(t, cfg.Dir)
	want(t, "messages", len(got), 2)
	want(t, "each has an id and a time", got[0].ID != got[1].ID && got[0].ID != ingest.ID{} && got[0].ReceivedAt > 0, true)
}

func TestImportChecksAllBeforeItWrites(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 2*entryBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	large := fmt.Sprintf(`{"topic":"a","payloadEncoding":"base64","payload":%q}`+"\n", base64.StdEncoding.EncodeToString(noise))
	for input, reason := range map[string]string{
		large + "\n" + `{"topic":"a/#","payload":""}`: "line 3: topic",
		large + `{"topic":"a","payl`:                  "line 2",
		strings.Repeat(large, 5):                      "wal.max-bytes",
	} {
		cfg := defaults(t)
		cfg.Log.MaxBytes = setting.MB
		n, err := Import(cfg, strings.NewReader(input))
		if n != 0 || err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("imported %d with the error %v, want none and %q", n, err, reason)
		}
		_, err = os.Stat(cfg.logDir())
		want(t, "the log was not made", errors.Is(err, os.ErrNotExist), true)
	}
}
