#!/bin/sh
# A real registry, the tools that make images, and a Debian image.
set -eu
umask 022

"$(dirname "$0")/../apt-install" docker-registry apache2-utils skopeo umoci mmdebstrap \
    busybox-static musl-tools

layout=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/images
[ ! -d "$layout" ] || exit 0
draft=$layout.new
rm -rf "$draft"
umoci init --layout "$draft"
umoci new --image "$draft:debian"
mmdebstrap --quiet --variant=apt --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    bookworm "$draft/root.tar" http://deb.debian.org/debian
umoci raw add-layer --image "$draft:debian" "$draft/root.tar"
rm "$draft/root.tar"
chmod -R a+rX "$draft"
mv "$draft" "$layout"
