#!/bin/sh
# The official MCP SDK, whose client the tests of `cordon mcp` use.
set -eu
umask 022
folder=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/mcp
[ -d "$folder/bin" ] || /usr/bin/python3 -m venv "$folder"
"$folder/bin/pip" install -q mcp==2.4.1
