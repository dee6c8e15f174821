# shellcheck shell=sh
# Runs in the jail, on one file that the host has committed and of which the box has a version.
# Arguments: ACTION OLD_BLOB NEW_BLOB OLD_MODE NEW_MODE BASE_MODE PATH; a blob is empty where there is
# none. Unless BASE_MODE is empty, the file's merge base is on standard input.
#   check   fails if the commit and the box conflict
#   write   carries the commit into the box's version, and prints the mode and the content of a base
#           that has it too
#   keeps   fails if the base had what was committed, and the box has taken that back
set -eu
action=$1 old=$2 new=$3 old_mode=$4 new_mode=$5 base_mode=$6 path=$7

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cat >"$scratch/base"

is_gone() { [ ! -e "./$path" ] && [ ! -L "./$path" ]; }
is_file_mode() { [ "${1#100}" != "$1" ]; }
read_commit() {
    git cat-file --filters --path="$path" "$old" >"$scratch/old" &&
        git cat-file --filters --path="$path" "$new" >"$scratch/new"
}
merge() { git merge-file -q -p "$1" "$scratch/old" "$scratch/new" >"$scratch/merged"; }

# Whether the base already holds the commit: the user's uncommitted work then, which the box has seen.
base_has_commit() {
    [ -n "$base_mode" ] && is_file_mode "$new_mode" || return 1
    [ "$(git hash-object --stdin --path="$path" <"$scratch/base")" != "$new" ] || return 0
    is_file_mode "$old_mode" && read_commit && merge "$scratch/base" &&
        cmp -s "$scratch/base" "$scratch/merged"
}

# As after `git stash`. A conflict means that the box has edited those lines further.
takes_commit_back() {
    is_file_mode "$old_mode" && read_commit || return 1
    cmp -s "./$path" "$scratch/old" || { merge "./$path" && ! cmp -s "./$path" "$scratch/merged"; }
}

if [ "$action" = keeps ]; then
    if is_gone; then
        [ -n "$old" ] || exit 1
    elif [ -f "./$path" ] && [ ! -L "./$path" ] && [ "$old" != "$new" ] && base_has_commit; then
        ! takes_commit_back || exit 1
    fi
    exit 0
fi

if is_gone; then
    [ -z "$new" ] || exit 1
    exit 0
fi
if [ -L "./$path" ]; then
    [ "$(printf %s "$(readlink "./$path")" | git hash-object --stdin)" = "$new" ] || exit 1
    exit 0
fi
[ -f "./$path" ] && is_file_mode "$new_mode" || exit 1

if [ "$old" = "$new" ] || [ "$(git hash-object -- "$path")" = "$new" ]; then
    :
elif base_has_commit; then
    ! takes_commit_back || exit 1
else
    is_file_mode "$old_mode" || exit 1
    read_commit
    if [ -n "$base_mode" ]; then
        merge "$scratch/base" || exit 1
        mv "$scratch/merged" "$scratch/base"
    fi
    merge "./$path" || exit 1
    if [ "$action" = write ]; then
        mode=$(stat -c %a "./$path")
        chmod u+w "./$path"
        cat "$scratch/merged" >"./$path"
        chmod "$mode" "./$path"
    fi
fi
[ "$action" = write ] || exit 0

chmod "${base_mode:-600}" "$scratch/base"
case $old_mode:$new_mode in
100644:100755) chmod +x "./$path" "$scratch/base" ;;
100755:100644) chmod a-x "./$path" "$scratch/base" ;;
esac
if [ -n "$base_mode" ]; then
    stat -c %a "$scratch/base"
    cat "$scratch/base"
fi
