# shellcheck shell=sh
# The steps by which a box follows the host, each a function that cordon calls in a jail. Where one
# fails, cordon drops all that they did. An empty commit id stands for "before the first commit".
# Lists of paths come on standard input, each ended by a NUL.
set -eu
scratch=${CORDON_ROOT-}/tmp/follow
: "${git_folder:?}" "${objects:?}"
[ -d "$scratch" ] || mkdir -p "$scratch/objects"

# Objects that only serve a merge stay out of the repository.
use_scratch() {
    export GIT_OBJECT_DIRECTORY="$scratch/objects" GIT_ALTERNATE_OBJECT_DIRECTORIES="\"$objects\""
}

# keep OBJECT...: brings into the repository what these need, as rev-list takes them.
keep() {
    git rev-list --objects "$@" >"$scratch/list"
    git pack-objects -q --stdout <"$scratch/list" >"$scratch/pack"
    GIT_OBJECT_DIRECTORY=$objects GIT_ALTERNATE_OBJECT_DIRECTORIES='' git unpack-objects -q <"$scratch/pack"
}

tree() { if [ -n "$1" ]; then git rev-parse --verify "$1^{tree}"; else git mktree </dev/null; fi; }
is_ancestor() { git merge-base --is-ancestor "$1" "$2" 2>/dev/null; }
wrap() { git -c user.name=cordon -c user.email=cordon commit-tree -m . "$@" </dev/null; }

# merge BASE OURS THEIRS: prints the merge of three trees. In a conflict it fails, and leaves the
# paths in a file.
merge() {
    [ -n "$1" ] && [ -n "$2" ] && [ -n "$3" ] || return 1
    if [ "$1" = "$2" ]; then echo "$3" && return; fi
    if [ "$1" = "$3" ] || [ "$2" = "$3" ]; then echo "$2" && return; fi
    root=$(wrap "$1") status=0
    git -c merge.directoryRenames=false merge-tree --write-tree -z --name-only --no-messages \
        "$(wrap -p "$root" "$2")" "$(wrap -p "$root" "$3")" >"$scratch/merge" || status=$?
    case $status in
    0) tr '\0' '\n' <"$scratch/merge" ;;
    1) tail -z -n +2 "$scratch/merge" >"$scratch/conflicts" && return 1 ;;
    *) # Before 2.38, git can only do so where no file needs merging.
        rm -f "$scratch/trivial"
        GIT_INDEX_FILE="$scratch/trivial" git read-tree -i -m --aggressive "$@" &&
            GIT_INDEX_FILE="$scratch/trivial" git write-tree
        ;;
    esac
}

conflicts() { cat "$scratch/conflicts" 2>/dev/null && rm "$scratch/conflicts"; }

# changed OLD NEW: the paths that differ between two commits.
changed() {
    use_scratch
    git diff-tree -r -z --name-only --no-renames --ignore-submodules \
        "${1:-$(tree "")}" "${2:-$(tree "")}"
}

# rebase UPSTREAM BOX HOST: as git rebase, but without a work tree, and with the same ids each time.
rebase() {
    tip=$3
    for commit in $(git rev-list --reverse "$1..$2"); do
        merged=$(merge "$(tree "$commit^")" "$(tree "$tip")" "$(tree "$commit")") || return 1
        tip=$(git cat-file commit "$commit" |
            sed "1s/.*/tree $merged/; 2s/.*/parent $tip/; 1,/^\$/{/^gpgsig\\|^ /d}" |
            git hash-object -t commit -w --stdin) || return 1
    done
    echo "$tip"
}

# join BASE BOX HOST BRANCH PULL: for a branch that the box has moved from BASE, prints the merge
# base of the files and the commit to go to. Only with PULL does it make commits.
join() {
    base=$1 box=$2 host=$3 branch=$4 pull=$5
    if [ "$base" = "$host" ]; then echo "$host $box" && return; fi
    fork=$(git merge-base "$box" "$host")
    if is_ancestor "$base" "$box"; then
        # What the host has since amended or dropped must not come back.
        is_ancestor "$base" "$fork" || fork=$base
    elif [ "$fork" = "$box" ] && ! is_ancestor "$base" "$host"; then
        : # The host has taken the box's rewrite over.
    elif git cat-file -e "$base" 2>/dev/null && [ "$fork" != "$host" ]; then
        echo "the box rewrote commits that the host has built on" >&2 && return 1
    fi
    if [ "$fork" = "$host" ]; then echo "$host $box" && return; fi
    if [ "$fork" = "$box" ]; then echo "$box $host" && return; fi
    [ -n "$pull" ] || return 1
    use_scratch
    # A rebase would leave other branches and tags on the old commits.
    first=$(git rev-list --reverse "$fork..$box" | head -n 1)
    if [ "$(git config --type=bool-or-str pull.rebase)" = false ] ||
        [ -n "$(git rev-list --merges "$fork..$box")" ] ||
        git for-each-ref --format='%(refname)' --contains "$first" refs/heads refs/tags |
        grep -qvxF "$branch" || ! tip=$(rebase "$fork" "$box" "$host"); then
        merged=$(merge "$(tree "$fork")" "$(tree "$host")" "$(tree "$box")")
        tip=$({
            echo "Merge the box's ${branch#refs/heads/}" && echo
            git log --reverse --no-merges --format='* %s' "$fork..$box"
        } | git commit-tree -p "$host" -p "$box" "$merged")
    fi
    keep "$tip" "^$host" "^$box"
    rm -f "$scratch/conflicts"
    echo "$fork $tip"
}

# add_files: puts the work tree's version of the paths into the index, where a folder counts as no
# file. Git refuses a folder, but they are rare, and picking them out is slow.
# shellcheck disable=SC2016 # for the inner shell
add_files() {
    cat >"$scratch/paths"
    git update-index --add --remove --replace -z --stdin <"$scratch/paths" 2>/dev/null && return
    git update-index --force-remove -z --stdin <"$scratch/paths"
    xargs -0 sh -c 'for p; do [ -d "$p" ] && [ ! -L "$p" ] || printf "%s\0" "$p"; done' sh \
        <"$scratch/paths" | git update-index --add --remove --replace -z --stdin
}

# with_files COMMIT: a new index, which holds the commit and the work tree's version of the paths.
with_files() {
    use_scratch
    export GIT_INDEX_FILE="$scratch/files"
    git read-tree --no-sparse-checkout "${1:---empty}"
    add_files
}

# stash BOX FORK: notes the box's version of the paths, and leaves out those in the file "kept".
stash() {
    with_files "$1"
    [ ! -s "$scratch/kept" ] || git reset -q "$(tree "$2")" --pathspec-file-nul --pathspec-from-file="$scratch/kept"
    git write-tree >"$scratch/stash"
}

# unstash HOST FORK: merges that with the host's version of the paths, which now shows.
unstash() {
    with_files "$1"
    shown=$(git write-tree)
    merged=$(merge "$(tree "$2")" "$shown" "$(cat "$scratch/stash")")
    # An edit may have followed a rename. Git will refuse to overwrite what it finds there.
    git diff-tree -r -z --name-only --no-renames --ignore-submodules "$shown" "$merged" | add_files
    git read-tree --no-sparse-checkout -m -u "$shown" "$merged"
}

# receive NAME [TIME]: keeps standard input.
receive() {
    cat >"$scratch/$1"
    [ -z "${2:-}" ] || touch -d "@$2" "$scratch/$1"
}

fill() { rm -f "$1" && GIT_INDEX_FILE=$1 git read-tree "$2"; }
entries() { GIT_INDEX_FILE=$1 git ls-files --stage -z | git hash-object --stdin; }
staged() { cp -p "$1" "$scratch/staged" && GIT_INDEX_FILE="$scratch/staged" git write-tree; }

# merge_index FORK: takes the index "new" of the host, with what the box has staged since "old", or
# since FORK if that is empty. Prints "own" if there is any such thing.
merge_index() {
    index=$git_folder/index
    use_scratch
    [ -s "$scratch/old" ] || fill "$scratch/old" "${1:---empty}"
    [ -s "$scratch/new" ] || fill "$scratch/new" --empty
    if [ -e "$index" ] && ! cmp -s "$index" "$scratch/old" &&
        [ "$(entries "$index")" != "$(entries "$scratch/old")" ]; then
        host=$(staged "$scratch/new") old=$(staged "$scratch/old") box=$(staged "$index")
        merged=$(merge "$old" "$host" "$box")
        if [ "$merged" != "$host" ]; then
            keep "$merged" "^$(tree "$1")"
            GIT_INDEX_FILE="$scratch/new" git read-tree -m -i "$merged"
            echo own
        fi
    fi
    cp -p "$scratch/new" "$index.cordon"
    mv "$index.cordon" "$index"
    # A merge that the host was in the middle of went with its index.
    rm -f "$git_folder/MERGE_HEAD" "$git_folder/CHERRY_PICK_HEAD" "$git_folder/REVERT_HEAD"
}

# set_head REF COMMIT: checks out the branch or "HEAD", and moves it to the commit.
set_head() {
    if [ -n "$2" ]; then
        git update-ref --no-deref -m "cordon: follow the host" "$1" "$2"
    else
        git update-ref -d "$1"
    fi
    [ "$1" = HEAD ] || git symbolic-ref HEAD "$1"
}

# advance REF OLD NEW: moves a branch that only the box has checked out.
advance() {
    git update-index -q --refresh || :
    git read-tree -m -u "$(tree "$2")" "$3"
    set_head "$1" "$3"
}

# hold: gives the paths the version in the box's index, in place of the host's.
hold() {
    sort -z >"$scratch/moved"
    xargs -0 rm -rf -- <"$scratch/moved"
    git ls-files -t -z >"$scratch/list"
    sed -z -n 's/^H //p' "$scratch/list" | sort -z | comm -z -12 - "$scratch/moved" |
        git checkout-index -f -z --stdin
}

# restore REF COMMIT OWNS_HEAD OWNS_REF OWNS_INDEX: puts a box of format 1 back on the host's commit
# that it was made against, and prints the last one that it has in common with that.
restore() {
    [ -n "$4" ] || git update-ref --no-deref "$1" "$2"
    [ -n "$3" ] || [ "$1" = HEAD ] || git symbolic-ref HEAD "$1"
    [ -n "$5" ] || git read-tree HEAD
    git merge-base HEAD "$2" || echo "$2"
}

"$@"
