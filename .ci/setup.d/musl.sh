#!/bin/sh
# musl's headers, for tests/test_musl.py.
set -eu
"$(dirname "$0")/../apt-install" musl-tools
