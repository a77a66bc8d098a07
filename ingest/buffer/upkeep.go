package buffer

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
)

// upkeepEvery is how far the checkpoint and the warnings may lag.
const upkeepEvery = time.Second

// Run keeps house until ctx ends. While nothing changes it writes nothing.
func (b *Buffer) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { b.syncAtIntervals(ctx) })

	ticker := time.NewTicker(upkeepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			b.upkeep()
		}
	}
}

func (b *Buffer) upkeep() {
	b.forgetUnreleased()
	b.noteWrite(subjectUpkeep, b.log.Checkpoint())
	b.warnOfLog()
	b.warnOfFill()
	for start, more := time.Now(), true; more && time.Since(start) < upkeepEvery/4; {
		var err error
		if more, err = b.log.Pack(); err != nil {
			b.mon.Log.Debug("cannot pack a segment, so it stays as it is", zap.Error(err))
		}
	}
}

// syncAtIntervals syncs the log one interval after the first write that was not synced.
func (b *Buffer) syncAtIntervals(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.written:
		}
		for synced := false; !synced; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(b.cfg.Log.SyncInterval.Duration()):
			}
			err := b.log.Sync()
			b.noteWrite(subjectSync, err)
			synced = err == nil
		}
	}
}
