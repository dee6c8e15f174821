#!/bin/sh
# The test runners that tests/agent/checks/test_runners.py reads, beyond those of toolchains.sh.
set -eu
umask 022
source=$(cd "$(dirname "$0")/../.." && pwd)
tools=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/runners

packages='cmake meson'
command -v npm >/dev/null || packages="$packages npm"
command -v go >/dev/null || packages="$packages golang-go"
# shellcheck disable=SC2086 # a list of words
"$source/.ci/apt-install" $packages

[ ! -d "$tools/go-cache" ] || exit 0
rm -rf "$tools" "$tools.new"
mkdir -p "$tools.new"
npm install --prefix "$tools.new" --no-fund --no-audit --no-package-lock --loglevel error \
    jest@29.7.0 mocha@10.8.2 vitest@2.1.9
(cd / && GOCACHE="$tools.new/go-cache" go build testing testing/internal/testdeps)
chmod -R a+rX "$tools.new"
mv "$tools.new" "$tools"
