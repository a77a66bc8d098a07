#!/bin/sh
# Prints the version for packages: 1.2.3 at the tag v1.2.3, and after it
# 1.2.3+git<time of the commit>, which both dpkg and rpm sort later.
set -eu
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null || echo v0.0.0)
version=$(echo "${tag#v}" | tr - '~')
if git describe --tags --exact-match --match "$tag" >/dev/null 2>&1; then
	echo "$version"
else
	echo "$version+git$(TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=%cd 2>/dev/null)"
fi
