#!/bin/sh
# dpkg passes "configure" and, on an upgrade, the old version. rpm passes how many
# versions are installed.
set -e

case "$1:$2" in
configure: | 1:) first=true ;;
configure:* | [2-9]:) first=false ;;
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
elif $first; then
	echo "Spillway is installed. Edit /etc/spillway/spillway.yaml, then:"
	echo "  spillway check --connect"
	echo "  systemctl enable --now spillway"
fi
