package broker

import "testing"

func TestBrokerURLsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"tcp://plc":                 "plc:1883",
		"mqtts://[::1]":             "[::1]:8883",
		"wss://plc/mqtt?user=a@b":   "plc:443",
		"tcp://a:1883,tcp://b:1883": "",
		"tcp://a,b":                 "",
		"tcp://::1":                 "",
		"tcp://user:12#secret@plc":  "",
		"tcp://user:12/secret@plc":  "",
		"ws://user:12#secret@plc":   "",
	} {
		got := ""
		if at, err := (&Options{URL: text}).endpoint(); err == nil {
			got = at.url.Host
		}
		if got != want {
			t.Errorf("%s is %q, want %q", text, got, want)
		}
	}
}
