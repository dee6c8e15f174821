#!/bin/sh
# Git LFS, SSH signatures, and a git that is new enough for reftable.
set -eu
umask 022
"$(dirname "$0")/../apt-install" git-lfs openssh-client
folder=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/git
[ -x "$folder/bin/git" ] || micromamba create -q -y -p "$folder" -c conda-forge git=2.56.0
