// Example embeds the daemon and adds a listener that prints each alarm.
//
//	go run ./appliance/example spillway.yaml
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/appliance"
	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/ingest"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("usage: example CONFIG-FILE")
	}
	cfg, err := config.Load(os.Args[1])
	if err != nil {
		return err
	}
	logger, err := zap.NewProduction()
	if err != nil {
		return err
	}
	daemon, err := appliance.New(cfg, logger)
	if err != nil {
		return err
	}
	err = daemon.Listen("alarms/#", 1, func(m ingest.Message) {
		fmt.Printf("alarm on %q: %q\n", m.Topic, m.Payload)
	})
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return daemon.Run(ctx)
}
