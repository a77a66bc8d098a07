#!/bin/sh
# make install. Usage, from the repository's top: install.sh DESTDIR PREFIX
set -eu
destdir=$1 prefix=$2

packaging/stage.sh bin/spillway "$destdir" "$prefix"

configure() {
	install -d -m 755 "$destdir/etc/spillway"
	for file in spillway.yaml spillway.env; do
		[ -e "$destdir/etc/spillway/$file" ] || install -m 640 "$@" "packaging/etc/$file" "$destdir/etc/spillway"
	done
}

case "$destdir:$prefix" in
:/usr | :/usr/local)
	packaging/scripts/preinstall.sh
	configure -g spillway
	PATH=$prefix/bin:$PATH packaging/scripts/postinstall.sh configure
	;;
:*) echo "Installed $prefix/bin/spillway, but no service: systemd looks only under /usr and /usr/local." ;;
*) configure ;;
esac
