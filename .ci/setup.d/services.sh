#!/bin/sh
# Real servers for the tests of --service, and a Markdown parser for those of --output.
set -eu

"$(dirname "$0")/../apt-install" postgresql redis-server python3-markdown-it
