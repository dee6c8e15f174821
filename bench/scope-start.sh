#!/bin/sh
# usage: scope-start.sh CORDON [RUNS]
# Times `cordon run -- true` in a scope from the user's systemd, beside bubblewrap with the same
# namespaces, one overlay and the same limits under `systemd-run --user --scope`. Run it logged in;
# `make bench-vm` does so in a guest.
set -eu

cordon=$1
runs=${2:-20}
scratch=$(mktemp -d /var/tmp/cordon-bench.XXXXXX)
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/project" "$scratch/upper" "$scratch/work"
export HOME="$scratch/home"
cd "$scratch/project"

"$cordon" doctor | grep 'scope from' || {
    echo "cordon gets no scope here, so there is nothing to compare" >&2
    exit 1
}

peer="systemd-run --user --scope --quiet -p MemoryMax=75% -p MemorySwapMax=0 -p TasksMax=4096
    bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --ro-bind /etc /etc
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
    --proc /proc --dev /dev --tmpfs /tmp
    --overlay-src $PWD --overlay $scratch/upper $scratch/work $PWD true"
for _ in first second; do
    hyperfine --shell=none --style=basic --warmup 3 --runs "$runs" \
        --command-name cordon "$cordon run -- true" \
        --command-name 'systemd-run + bubblewrap' "$peer"
done
