package api

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/live"
)

// form is a way to write a message.
type form byte

const (
	bareForm form = iota
	envelopeForm
	replayForm // an envelope that is marked replay
	restForm
)

const keepAliveFrame = ": keep-alive\n\n"

// appendID starts an event, or alone sets the id from which a browser resumes.
func appendID(dst []byte, at live.Position) []byte {
	return append(at.Append(append(dst, "id: "...)), '\n')
}

// appendMessage appends the type and data of a message's event, and ends it.
func appendMessage(dst []byte, m *ingest.Message, f form) []byte {
	dst = append(dst, "event: mqtt-message\ndata: "...)
	switch {
	case f != bareForm: // JSON escapes every line break
		dst = append(m.AppendJSONFields(append(dst, '{')), `,"replay":`...)
		dst = append(strconv.AppendBool(dst, f == replayForm), '}')
	case utf8.Valid(m.Payload):
		dst = appendLines(dst, m.Payload)
	default:
		dst = base64.StdEncoding.AppendEncode(dst, m.Payload)
	}
	return append(dst, "\n\n"...)
}

// appendLines gives each line of text a data field of its own. SSE ends a line at
// CR, LF or both, and has no way to say which it was.
func appendLines(dst, text []byte) []byte {
	for {
		i := bytes.IndexAny(text, "\r\n")
		if i < 0 {
			return append(dst, text...)
		}
		dst = append(append(dst, text[:i]...), "\ndata: "...)
		if bytes.HasPrefix(text[i:], []byte("\r\n")) {
			i++
		}
		text = text[i+1:]
	}
}

// appendNotice is appendMessage for the other kinds of event.
func appendNotice(dst []byte, e *live.Event) []byte {
	if e.Kind == live.Gap {
		return append(append(append(dst, "event: gap\ndata: {\"reason\":\""...), e.Reason...), "\"}\n\n"...)
	}
	return append(strconv.AppendBool(append(dst, "event: status\ndata: {\"connected\":"...), e.Kind == live.Connected), "}\n\n"...)
}
