package document

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The values of id-strategy.
const (
	Auto               = "auto"
	TopicTimestampHash = "topic-timestamp-hash"
	PayloadField       = "payload-field"
	ContentHash        = "content-hash"
)

// SkipLevel stands in topic-fields for a level that is not copied.
const SkipLevel = "_"

// Converges reports whether a strategy gives a message the same _id each time
// it arrives, on any gateway.
func Converges(strategy string) bool { return strategy == PayloadField || strategy == ContentHash }

// ValidatePath says why path cannot lead to a value in a payload.
func ValidatePath(path string) error {
	switch {
	case strings.HasPrefix(path, "$."):
		return fmt.Errorf("it is a dotted path, not a JSONPath; write %s", path[2:])
	case slices.Contains(strings.Split(path, "."), ""):
		return errors.New("a name is empty; write a key, or keys joined by dots, as in header.id")
	}
	return nil
}

// ValidateName says why name cannot be a field of meta.
func ValidateName(name string) error {
	if name == "" || name[0] == '$' || strings.ContainsAny(name, ".+#\x00") {
		return fmt.Errorf("%q cannot name a field; a name is not empty, does not start with $ and has none of . + # (in topic-fields, _ skips a level)", name)
	}
	return nil
}
