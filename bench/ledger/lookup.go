package ledger

// Reading returns the reading with a sequence number, whether or not it has been issued.
func (l *Ledger) Reading(seq int) Reading { return l.reading(seq) }
