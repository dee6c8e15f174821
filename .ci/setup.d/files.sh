#!/bin/sh
# The Tree-sitter grammars, for the tests of the repository map.
set -eu
umask 022
"$(dirname "$0")/../../build-aux/build-grammars" "${CORDON_TEST_TOOLS:-/opt/cordon-ci}/grammars"
