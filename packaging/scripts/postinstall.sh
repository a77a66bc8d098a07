#!/bin/sh
# After an installation or upgrade dpkg passes "configure", and rpm how many
# versions are installed.
set -e

case "$1" in
configure | [1-9]) ;;
*) exit 0 ;;
esac

[ -d /var/lib/spillway ] || install -d -o spillway -g spillway -m 750 /var/lib/spillway

running=false
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	if systemctl is-active --quiet spillway.service; then running=true; fi
fi

if $running; then
	# A daemon that runs is worth more than a new one that cannot start.
	if spillway check --quiet; then
		systemctl try-restart spillway.service || echo "Spillway did not restart. See: journalctl -u spillway" >&2
	else
		echo "Spillway was not restarted, and the old version still runs. Correct the above, then: systemctl restart spillway" >&2
	fi
elif ! systemctl is-enabled --quiet spillway.service 2>/dev/null; then
	echo "Spillway is installed. Edit /etc/spillway/spillway.yaml, then:"
	echo "  spillway check --connect"
	echo "  systemctl enable --now spillway"
fi
