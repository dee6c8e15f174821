#!/bin/sh
# Real agents, from their makers' packages, for tests/host/egress/test_guests_real.py.
set -eu

folder=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/guests
packages='opencode-ai@1.19.5 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3'

[ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ] || exit 0
mkdir -p "$folder"
# shellcheck disable=SC2086 # a list of words
npm install --global --prefix "$folder" --no-fund --no-audit --loglevel error $packages
chmod -R a+rX "$folder"
echo "$packages" >"$folder/installed"
