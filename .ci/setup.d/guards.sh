#!/bin/sh
# The guest of `make check-vm`.
set -eu

if ! command -v qemu-system-x86_64 >/dev/null || ! command -v mmdebstrap >/dev/null; then
    apt-get update -qq
    apt-get install -qq -y --no-install-recommends qemu-system-x86 mmdebstrap e2fsprogs
fi
"$(dirname "$0")/../../tests/vm/make-image" "${CORDON_TEST_TOOLS:-/opt/cordon-ci}/vm"
