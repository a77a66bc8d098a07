package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/spillway-edge/spillway/systemd"
)

// levels are the values of logging.log-level. RESTHeart has a trace level.
var levels = map[string]zapcore.Level{
	"trace": zap.DebugLevel, "debug": zap.DebugLevel, "info": zap.InfoLevel, "warn": zap.WarnLevel, "error": zap.ErrorLevel,
}

// newLogger writes to out in a logging.format. The format auto is console for a
// terminal or the journal, and JSON for anything else.
func newLogger(out io.Writer, format string, level zap.AtomicLevel) *zap.Logger {
	journal := isJournal(out)
	layout := zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", NameKey: "logger", MessageKey: "msg",
		EncodeTime:       zapcore.TimeEncoderOfLayout("2006-01-02T15:04:05.000Z07:00"),
		EncodeLevel:      zapcore.CapitalLevelEncoder,
		EncodeDuration:   zapcore.StringDurationEncoder,
		ConsoleSeparator: " ",
		SkipLineEnding:   true,
	}
	encoder := zapcore.NewJSONEncoder(layout)
	if format == "console" || format == "auto" && (journal || isTerminal(out)) {
		if journal { // which keeps both by itself
			layout.TimeKey, layout.LevelKey = "", ""
		}
		encoder = zapcore.NewConsoleEncoder(layout)
	}
	return zap.New(zapcore.NewCore(lineEncoder{encoder, journal}, zapcore.Lock(zapcore.AddSync(out)), level))
}

// lineEncoder makes each entry exactly one line, whatever a topic in it holds.
type lineEncoder struct {
	zapcore.Encoder
	journal bool
}

func (e lineEncoder) Clone() zapcore.Encoder { return lineEncoder{e.Encoder.Clone(), e.journal} }

func (e lineEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	line, err := e.Encoder.EncodeEntry(entry, fields)
	if err != nil {
		return nil, err
	}
	text := escapeControls(line.String())
	line.Reset()
	if e.journal {
		line.AppendString(journalPriority(entry.Level))
	}
	line.AppendString(text + "\n")
	return line, nil
}

// journalPriority is the prefix that gives a line its syslog priority.
func journalPriority(level zapcore.Level) string {
	switch level {
	case zap.DebugLevel:
		return "<7>"
	case zap.InfoLevel:
		return "<6>"
	case zap.WarnLevel:
		return "<4>"
	default:
		return "<3>"
	}
}

// escapeControls keeps text from starting a line or steering a terminal. Its
// escapes are also valid inside a JSON string.
func escapeControls(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func isJournal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && systemd.IsJournal(file)
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
