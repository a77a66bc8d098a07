// Package e2e tests the built binary against real Mosquitto and MongoDB, and sees
// only what a user can see. One file covers one subject; gateway_test.go is the harness.
package e2e
