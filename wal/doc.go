// Package wal is a crash-safe queue of records on disk. Records are appended in
// groups, called entries, and each entry also carries the caller's whole state,
// so that the newest entry restores it. docs/log-format.md describes the files.
//
// # Invariants
//
//   - A run never appends to a segment of an earlier run. So recovery changes
//     no byte, a crash during it does no harm, and a new record lies past any
//     checkpoint, however much of the tail was lost.
//   - Every entry has a marker that occurs nowhere else, and a checksum that
//     covers the name of its file. So damage costs only the entries that it
//     touches, and neither a payload nor a stale disk block passes for an entry.
//   - Records are numbered without gaps. The size of a backlog is a subtraction,
//     and a gap is an exact count of what damage cost.
//   - After a failed write or fsync nothing is appended until the failed entry is
//     cut off, and the unsynced ones before it are written again and synced.
//   - The checkpoint is only a shortcut: without it, the oldest segment is read
//     again. It is overwritten in place, and segments are deleted whole, so
//     draining needs no free space.
//
// # The part of tidwall/wal
//
// It frames and appends entries, syncs them, and rolls and names the segments.
// Its Read is not used, because one bad length hides the rest of a segment from
// it and its lock is held across fsync. Nor is TruncateFront, which copies a
// segment and so fails on a full disk, just when it is needed.
package wal
