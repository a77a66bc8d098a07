#!/bin/sh
# On removal dpkg passes "remove" and rpm 0. An upgrade leaves the service running.
set -e

case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac

# An orderly stop saves the buffer to the log.
if [ -d /run/systemd/system ]; then
	systemctl disable --now --quiet spillway.service || true
fi
spillway wal inspect 2>/dev/null || true
