#!/bin/sh
# The account comes before the files, because the configuration belongs to its group.
set -e

if ! getent passwd spillway >/dev/null; then
	getent group spillway >/dev/null || groupadd --system spillway
	useradd --system --gid spillway --comment "Spillway daemon" --home-dir /var/lib/spillway \
		--no-create-home --shell /usr/sbin/nologin spillway
fi
