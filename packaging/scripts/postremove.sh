#!/bin/sh
# Not even a purge deletes the state directory, which may hold the only copy of some
# messages, or the account that owns it.
set -e

case "$1" in
remove | purge | 0) ;;
*) exit 0 ;;
esac

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
if [ -d /var/lib/spillway ] && ! rmdir /var/lib/spillway 2>/dev/null; then
	echo "Kept /var/lib/spillway with any undelivered backlog. Install Spillway again to deliver it, or delete the directory."
fi
