#!/bin/sh
# Writes the deb and the rpm of one binary. The same inputs give the same bytes.
# Usage, from the repository's top: package.sh BINARY amd64|arm64|arm7 OUTDIR
# The Makefile sets NFPM, PACKAGE_VERSION, MAINTAINER and SOURCE_DATE_EPOCH.
set -eu
binary=$1 out=$(realpath -m "$3") packaging=$PWD/packaging
export PACKAGE_ARCH="$2"
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
packaging/stage.sh "$binary" "$work/root" /usr
mkdir -p "$out" "$work/root/etc"
cd "$work"
cp -r "$packaging/etc" root/etc/spillway
cp -r "$packaging/scripts" .

pack() {
	find root -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	"$NFPM" package --config "$packaging/nfpm.yaml" --packager "$1" --target "$out"
}
pack rpm

# What Debian wants beside that.
share=root/usr/share
mv "$share/zsh/site-functions" "$share/zsh/vendor-completions"
install -D -m 644 "$packaging/debian/lintian-overrides" "$share/lintian/overrides/spillway"
gzip -9n >"$share/doc/spillway/changelog.gz" <<CHANGELOG
spillway ($PACKAGE_VERSION) unstable; urgency=medium

  * See CHANGELOG.md in the source.

 -- $MAINTAINER  $(LC_ALL=C date -u -R -d "@$SOURCE_DATE_EPOCH")
CHANGELOG
pack deb
