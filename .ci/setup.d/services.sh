#!/bin/sh
# Real servers, for tests/agent/verify/test_services.py and tests/test_pull_request.py.
set -eu

"$(dirname "$0")/../apt-install" postgresql redis-server
