# shellcheck shell=sh
# usage: testbed.sh OUT COMMIT
# Runs in an instance's image, and writes into OUT what a task needs of it.
set -eu
out=$1 commit=$2

# The images activate their environment in root's .bashrc.
env -0 >"$out/plain" || exit 0
# shellcheck disable=SC2016 # for the inner shell
bash -ic 'env -0 >"$0"' "$out/active" </dev/null >/dev/null 2>&1 || :

[ -e /testbed/.git ] || exit 0
cd /testbed
commit=$(git rev-parse -q --verify "$commit^{commit}") || exit 0
# An image has one commit of its own, with what it changed to make the project build.
[ "$(git rev-parse HEAD)" = "$commit" ] ||
    [ "$(git log -1 --format='%P %s')" = "$commit SWE-bench" ] ||
    git checkout -q --force "$commit"

# The files include what git ignores, such as compiled modules.
mkdir "$out/tree" "$out/pack"
find . -mindepth 1 -maxdepth 1 ! -name .git -exec sh -c 'cp -PpR "$@" "$0"' "$out/tree" {} +

# Later commits hold the fix. Builds take their version from the earlier tags.
{
    echo "create refs/heads/main $(git rev-parse HEAD)"
    git for-each-ref --merged HEAD --format='create %(refname) %(objectname)' refs/tags
} >"$out/refs"
# git writes a pack among its objects before it renames it.
objects=$(cd "$(git rev-parse --git-path objects)" && pwd)
cut -d ' ' -f 3 "$out/refs" | GIT_OBJECT_DIRECTORY=$out GIT_ALTERNATE_OBJECT_DIRECTORIES=$objects \
    git pack-objects -q --revs --delta-base-offset "$out/pack/pack" >/dev/null
[ ! -f .git/shallow ] || cp .git/shallow "$out/shallow"
