package router

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/spillway-edge/spillway/ingest"
)

// maxOvertaken bounds the set at about 2 MB. Past it, every topic counts as in it.
const maxOvertaken = 100_000

var topicSeed = maphash.MakeSeed()

// overtaken is the set of topics on which the live connection has got ahead of the
// broker's backlog. For these the backlog is old news. For all others it is the
// only news, and without it their last values would stay wrong after an outage.
type overtaken struct {
	mu     sync.Mutex
	topics map[uint64]struct{}
}

func (o *overtaken) add(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.topics == nil {
		o.topics = map[uint64]struct{}{}
	}
	if len(o.topics) < maxOvertaken {
		o.topics[maphash.String(topicSeed, name)] = struct{}{}
	}
}

func (o *overtaken) reset() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.topics = nil
}

// publishNews passes on the messages of the other topics. It holds the lock
// meanwhile, so that none of them can land behind a newer one.
func (o *overtaken) publishNews(messages []ingest.Message, publish func([]ingest.Message)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.topics) > 0 {
		messages = slices.DeleteFunc(slices.Clone(messages), func(m ingest.Message) bool {
			_, old := o.topics[maphash.String(topicSeed, m.Topic)]
			return old || len(o.topics) == maxOvertaken
		})
	}
	publish(messages)
}
