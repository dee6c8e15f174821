#!/bin/sh
# What .ci/packages needs: Debian's packaging tools, a cross-compiler, and aarch64 libraries.
set -eu
umask 022

"$(dirname "$0")/../apt-install" build-essential debhelper lintian iproute2 pkgconf \
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross

sysroot=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/aarch64
packages='libc6-dev libcap-dev libseccomp-dev libcjson-dev libcurl4-openssl-dev libpcre2-dev
libgit2-dev zlib1g-dev libsystemd-dev libtree-sitter-dev libcmocka-dev libunistring-dev
libexpat1-dev libmd-dev libedit-dev libmd4c-dev libarchive-dev libssl-dev'
[ "$(cat "$sysroot/installed" 2>/dev/null)" != "$packages" ] || exit 0

# Unpacked, not installed: multiarch would tie each library to the version that the machine has.
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
foreign_apt() {
    apt-get -qq -y -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$state" \
        -o Dir::State="$state" -o Dir::State::status="$state/status" \
        -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false "$@"
}
foreign_apt update
# shellcheck disable=SC2086 # a list of words
foreign_apt install --download-only --no-install-recommends $packages

rm -rf "$sysroot"
mkdir -p "$sysroot"
for package in "$state"/archives/*.deb; do
    dpkg-deb --extract "$package" "$sysroot"
done
find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
done
echo "$packages" >"$sysroot/installed"
