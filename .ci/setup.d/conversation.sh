#!/bin/sh
# tmux, and the official ACP SDK with the protocol's schema, which only its npm package ships.
set -eu
umask 022
"$(dirname "$0")/../apt-install" tmux
folder=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/acp
[ ! -f "$folder/schema.json" ] || exit 0
/usr/bin/python3 -m venv --clear "$folder"
"$folder/bin/pip" install -q agent-client-protocol==1.2.0 jsonschema==4.26.0
cd "$folder"
archive=$(npm pack --silent @agentclientprotocol/sdk@2.14.0)
tar -xzf "$archive" --strip-components=3 package/schema/v1/schema.json
rm "$archive"
