# package.sh runs nfpm on this file, in the directory that holds the staged tree.
name: spillway
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
priority: optional
maintainer: ${MAINTAINER}
description: |
  edge daemon from MQTT to MongoDB, REST and SSE
  Spillway subscribes to an MQTT broker, stores the messages in MongoDB through
  a buffer that outlasts outages, and serves them live over REST and SSE.

contents:
  - {src: root/usr, dst: /usr, type: tree}
  - {dst: /etc/spillway, type: dir}
  - src: root/etc/spillway/spillway.yaml
    dst: /etc/spillway/spillway.yaml
    type: config|noreplace
    file_info: &secret {mode: 0640, group: spillway}
  - src: root/etc/spillway/spillway.env
    dst: /etc/spillway/spillway.env
    type: config|noreplace
    file_info: *secret

scripts:
  preinstall: scripts/preinstall.sh
  postinstall: scripts/postinstall.sh
  preremove: scripts/preremove.sh
  postremove: scripts/postremove.sh

recommends: [ca-certificates]
overrides:
  rpm: {depends: [/usr/sbin/useradd]}
deb:
  predepends: [passwd]
rpm:
  buildhost: localhost
  summary: Edge daemon from MQTT to MongoDB, REST and SSE
