#!/bin/sh
# The providers' own SDKs, which the tests hold the scripted model server against.
set -eu

folder=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/sdks
packages='openai==3.76.1 anthropic==2.25.0 google-genai==3.12.0 ollama==0.6.5'

[ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ] || exit 0
umask 022
/usr/bin/python3 -c 'import ensurepip' 2>/dev/null || apt-get install -q -y python3-venv
/usr/bin/python3 -m venv --clear "$folder"
# shellcheck disable=SC2086 # a list of words
"$folder/bin/pip" install --quiet --disable-pip-version-check $packages
echo "$packages" >"$folder/installed"
