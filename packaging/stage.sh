#!/bin/sh
# Lays out an installation, for the packages and for make install.
# Usage, from the repository's top: stage.sh BINARY DESTDIR PREFIX
set -eu
binary=$1 prefix=$3 top=$2$3
umask 022

install -D -m 755 "$binary" "$top/bin/spillway"
install -D -m 644 systemd/spillway.sysusers "$top/lib/sysusers.d/spillway.conf"
install -D -m 644 packaging/mosquitto.conf "$top/share/spillway/mosquitto.conf"
mkdir -p "$top/lib/systemd/system"
sed "s|/usr/bin/spillway|$prefix/bin/spillway|" systemd/spillway.service >"$top/lib/systemd/system/spillway.service"

generate() {
	mkdir -p "$(dirname "$2")"
	go run ./packaging/helpgen "$1" >"$2"
}
generate bash "$top/share/bash-completion/completions/spillway"
generate zsh "$top/share/zsh/site-functions/_spillway"
generate fish "$top/share/fish/vendor_completions.d/spillway.fish"
generate man "$top/share/man/man1/spillway.1"
gzip -9nf "$top/share/man/man1/spillway.1"

doc=$top/share/doc/spillway
mkdir -p "$doc"
install -m 644 packaging/debian/copyright "$doc"
for page in docs/*.md; do gzip -9nc "$page" >"$doc/$(basename "$page").gz"; done

# The licences of the modules in the binary ask that their notices go with it.
{
	echo "Go $(go env GOROOT)"
	CGO_ENABLED=0 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./appliance/cmd/spillway | LC_ALL=C sort -u
} | while read -r module dir; do
	printf '\n======== %s\n\n' "$module"
	find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'e[dp]l-v*' \) -print0 | LC_ALL=C sort -z | xargs -0r cat
done | gzip -9n >"$doc/third-party-licences.txt.gz"
