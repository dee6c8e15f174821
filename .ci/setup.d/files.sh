#!/bin/sh
# The Tree-sitter grammars, for the tests of the repository map.
set -eu
umask 022
"$(dirname "$0")/../../build-aux/build-grammars" /opt/cordon-ci/grammars
