#!/bin/sh
# What tests/host/plan/test_toolchains.py and tests/host/plan/test_layouts.py build their homes and machines from.
# Debian 12 packages neither rustup nor pyenv. They are copied from the caller's own, or else
# unpacked from Debian 13.
set -eu
umask 022
source=$(cd "$(dirname "$0")/../.." && pwd)
tools=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/toolchains
mkdir -p "$tools"

packages='bubblewrap gdb maven default-jdk-headless openssh-client python3-pip python3-venv'
command -v npm >/dev/null || packages="$packages npm"
command -v go >/dev/null || packages="$packages golang-go"
# shellcheck disable=SC2086 # a list of words
"$source/.ci/apt-install" $packages

# Debian's npm is spread over many packages, and the tests lay out a whole one as nvm does.
case $(realpath "$(command -v npm)") in
/usr/share/nodejs/*)
    npm install --global --prefix /usr/local --no-fund --no-audit --loglevel error npm@10.9.2
    # It inherits Debian's built-in settings, which pin the prefix.
    rm -f /usr/local/lib/node_modules/npm/npmrc
    ;;
esac

# usage: unpack_debian13 FOLDER PACKAGE...
unpack_debian13() (
    folder=$1
    shift
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    : >"$state/status"
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    echo "deb $mirror trixie main" >"$state/sources.list"
    chown -R _apt "$state"
    cd "$state"
    newer_apt() {
        apt-get -qq -o Dir::Cache="$state" -o Dir::State="$state" -o Dir::State::status="$state/status" \
            -o Dir::Etc::sourcelist="$state/sources.list" -o Dir::Etc::sourceparts=- "$@"
    }
    newer_apt update
    newer_apt download "$@"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
)

fill_go() {
    ln -s "$(go env GOROOT)" "$1/root"
    (cd / && GOCACHE="$1/cache" go build runtime)
}

fill_pyenv() {
    if command -v pyenv >/dev/null; then
        cp -R "$(pyenv root)/libexec" "$(pyenv root)/pyenv.d" "$1"
    else
        unpack_debian13 "$1/debian" pyenv
        mv "$1/debian/usr/share/pyenv/libexec" "$1"
        rm -r "$1/debian"
    fi
    mkdir "$1/bin"
    ln -s ../libexec/pyenv "$1/bin"
}

# Debian 13's rustup needs that release's C library, so it gets a copy of its own.
fill_rust_from_debian() {
    "$source/.ci/apt-install" rustc-web cargo-web patchelf
    mkdir "$1/bin" "$1/lib"
    ln -s /usr/bin/cargo /usr/bin/rustc /usr/bin/rustdoc "$1/bin"
    unpack_debian13 "$1/debian" rustup libc6
    mv "$1/debian/usr/bin/rustup" "$1"
    mv "$1/debian/usr/lib/$(cc -print-multiarch)" "$1/libc"
    rm -r "$1/debian"
    loader=$(basename "$(patchelf --print-interpreter "$1/rustup")")
    patchelf --set-interpreter "$tools/rust/libc/$loader" --force-rpath --set-rpath "$tools/rust/libc" \
        "$1/rustup"
}

fill_rust() {
    if ! command -v rustup >/dev/null; then
        fill_rust_from_debian "$1"
        return
    fi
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

for name in go pyenv rust maven; do
    [ ! -d "$tools/$name" ] || continue
    rm -rf "$tools/$name.new"
    mkdir "$tools/$name.new"
    "fill_$name" "$tools/$name.new"
    chmod -R a+rX "$tools/$name.new"
    mv "$tools/$name.new" "$tools/$name"
done
