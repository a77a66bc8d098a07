package appliance

import (
	"strconv"
	"time"
)

// The Makefile sets these from the commit.
var (
	// Version names the build.
	Version = "dev"
	// BuildTime is in Unix seconds. Other builds keep a date that is surely past.
	BuildTime = "1767225600"
)

// plausibleFrom is the earliest time that the wall clock can rightly show.
func plausibleFrom() time.Time {
	seconds, _ := strconv.ParseInt(BuildTime, 10, 64)
	return time.Unix(seconds, 0)
}
