#!/bin/sh
# Boots systemd in a tree, and ends with it. Run it in a mount namespace of its own.
# Usage: boot.sh TOOLS TREE CGROUPS [FLAG FOR systemd-nspawn]...
#
# This machine need not run systemd itself, so nspawn gets a private /run, the
# empty cgroups that CGROUPS lists, and registers nowhere.
set -eu
tools=$1 tree=$2 cgroups=$3
shift 3

for cgroup in $cgroups; do echo $$ >"$cgroup/cgroup.procs"; done
mount -t tmpfs tmpfs /run
LD_LIBRARY_PATH=$(dirname "$tools"/usr/lib/*/systemd/libsystemd-shared-*.so)
export LD_LIBRARY_PATH
exec "$tools/usr/bin/systemd-nspawn" --boot --directory="$tree" --register=no --keep-unit \
	--link-journal=no --console=passive --resolv-conf=off --timezone=off "$@"
