#!/bin/sh
# What tests/test_toolchains.py and tests/test_layouts.py build their homes and machines from.
# Debian 12 packages neither rustup nor pyenv, so those are copied from the caller's own.
set -eu
umask 022
source=$(cd "$(dirname "$0")/../.." && pwd)
tools=/opt/cordon-ci/toolchains
mkdir -p "$tools"

packages='bubblewrap gdb maven default-jdk-headless openssh-client python3-venv'
command -v npm >/dev/null || packages="$packages npm"
command -v go >/dev/null || packages="$packages golang-go"
# shellcheck disable=SC2086 # a list of words
"$source/.ci/apt-install" $packages

fill_go() {
    ln -s "$(go env GOROOT)" "$1/root"
    (cd / && GOCACHE="$1/cache" go build runtime)
}

fill_pyenv() {
    root=$(pyenv root)
    cp -R "$root/bin" "$root/libexec" "$root/pyenv.d" "$1"
}

fill_rust() {
    root=$(rustc --print sysroot)
    host=$(rustc -vV | sed -n 's/^host: //p')
    mkdir -p "$1/bin" "$1/lib/rustlib"
    cp -L "$(command -v rustup)" "$1/rustup"
    cp "$root/bin/cargo" "$root/bin/rustc" "$root/bin/rustdoc" "$1/bin"
    cp -P "$root"/lib/lib* "$1/lib"
    cp -R "$root/lib/rustlib/$host" "$1/lib/rustlib"
}

fill_maven() {
    cp -R "$source/tests/toolchains/maven" "$1/project"
    mvn -B -q -f "$1/project/pom.xml" -Dmaven.repo.local="$1/repository" install
    rm -r "$1/project" "$1/repository/org/example"
    # These would tie the files to the mirror that they came from.
    find "$1" -name _remote.repositories -delete
}

for entry in go:go pyenv:pyenv rust:rustup maven:mvn; do
    name=${entry%:*} program=${entry#*:}
    [ ! -d "$tools/$name" ] || continue
    if ! command -v "$program" >/dev/null; then
        echo "toolchains.sh: $program is not on PATH, so the tests that need it cannot run" >&2
        continue
    fi
    rm -rf "$tools/$name.new"
    mkdir "$tools/$name.new"
    "fill_$name" "$tools/$name.new"
    chmod -R a+rX "$tools/$name.new"
    mv "$tools/$name.new" "$tools/$name"
done
