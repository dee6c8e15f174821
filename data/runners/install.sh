# shellcheck shell=sh
# usage: install.sh main|dev [PACKAGE...]
# Has the package manager of the current folder add the packages to its manifest, and bring its lock
# file up to date. It asks the manager to run no script and to install nothing: the set-up does that.
set -eu
dev=
[ "$1" = main ] || dev=yes
shift

# Whether this folder or one above it has the file.
has() {
    folder=$PWD
    until [ -e "$folder/$1" ]; do
        [ ! -e "$folder/.git" ] && [ -n "$folder" ] || return 1
        folder=${folder%/*}
    done
}

uses() { has "$2" || grep -qs "\"packageManager\" *: *\"$1@" package.json; }

by_hand() {
    echo "Add the dependency to $1 yourself, and call install again with no packages." >&2
    exit 1
}

for_node() {
    verb=install
    [ $# = 0 ] || verb="add${dev:+ -D}"
    # shellcheck disable=SC2086 # one or two words
    if uses pnpm pnpm-lock.yaml; then
        exec pnpm $verb --lockfile-only --ignore-scripts --config.frozen-lockfile=false "$@"
    elif ! uses yarn yarn.lock; then
        exec npm $verb --package-lock-only --ignore-scripts --no-audit --no-fund "$@"
    elif yarn --version | grep -q '^1\.'; then
        exec yarn $verb --ignore-scripts --non-interactive "$@"
    fi
    # shellcheck disable=SC2086
    YARN_ENABLE_IMMUTABLE_INSTALLS=false exec yarn $verb --mode=update-lockfile "$@"
}

# A line for the same package gives way to the new one.
for_requirements() {
    file=requirements.txt
    [ -z "$dev" ] || [ ! -f requirements-dev.txt ] || file=requirements-dev.txt
    end=$(head -n 1 $file | tr -cd '\r')
    for package; do
        name=$(printf %s "$package" | sed 's/[^A-Za-z0-9._-].*//; s/[._-]/[._-]/g')
        rest=$(grep -Eiv "^$name([^A-Za-z0-9._-]|\$)" $file || :)
        printf '%s\n' ${rest:+"$rest"} "$package$end" >$file
    done
}

if [ -f package.json ]; then
    for_node "$@"
elif [ -f Cargo.toml ]; then
    [ $# = 0 ] || cargo add ${dev:+--dev} "$@"
    cargo fetch
elif [ -f go.mod ]; then
    # `go mod tidy` would drop them again, since the code that imports them is not here.
    [ $# = 0 ] || exec go get "$@"
    go mod download all
elif [ -f pyproject.toml ] && has uv.lock; then
    [ $# = 0 ] || exec uv add --no-sync ${dev:+--dev} "$@"
    uv lock
elif [ -f poetry.lock ]; then
    [ $# = 0 ] || exec poetry add --lock ${dev:+--group=dev} "$@"
    poetry lock
elif [ -f requirements.txt ]; then
    for_requirements "$@"
elif [ $# != 0 ]; then
    for manifest in pyproject.toml setup.cfg setup.py pom.xml build.gradle*; do
        [ ! -f "$manifest" ] || by_hand "$manifest"
    done
    by_hand "the project's manifest, or give its folder as \"path\","
fi
