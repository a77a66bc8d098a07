#!/bin/sh
# Makes the Debian tree in which the package tests boot systemd, unless it exists.
# Usage: tree.sh DIR. It writes DIR/root, and unpacks systemd-nspawn into DIR/tools,
# because installing systemd-container would upgrade this machine's own systemd.
set -eu
dir=$1
[ ! -e "$dir/complete" ] || exit 0

suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016 # apt expands the format
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Origin: Debian" "Codename: $suite" | head -n 1)
if [ -z "$mirror" ]; then
	echo "apt knows no Debian mirror for $suite: the package tests need Debian, after apt-get update" >&2
	exit 1
fi

rm -rf "$dir"
mkdir -p "$dir/tools"
echo "Making a Debian $suite tree in $dir; this takes a few minutes, once."
debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,rpm,make "$suite" "$dir/root" "$mirror" >"$dir/debootstrap.log"
echo "127.0.0.1 localhost" >"$dir/root/etc/hosts"
: >"$dir/root/etc/resolv.conf"
cd "$dir/tools"
apt-get download -qq systemd-container libsystemd-shared
for deb in ./*.deb; do dpkg -x "$deb" .; done
touch ../complete
