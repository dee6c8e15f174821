# shellcheck shell=sh
# Runs in the jail. Carries what the host committed to one file into the box's version of it.
# Arguments: check|write OLD_BLOB NEW_BLOB OLD_MODE NEW_MODE PATH; a blob is empty where there is none.
# Fails if the two sides conflict.
set -eu
action=$1 old=$2 new=$3 old_mode=$4 new_mode=$5 path=$6

if [ ! -e "./$path" ] && [ ! -L "./$path" ]; then
    exec test -z "$new"
fi
if [ -L "./$path" ]; then
    exec test "$(printf %s "$(readlink "./$path")" | git hash-object --stdin)" = "$new"
fi
[ -f "./$path" ] || exit 1
case $new_mode in 100*) ;; *) exit 1 ;; esac

if [ "$old" != "$new" ] && [ "$(git hash-object -- "$path")" != "$new" ]; then
    case $old_mode in 100*) ;; *) exit 1 ;; esac
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    git cat-file --filters --path="$path" "$old" >"$scratch/old"
    git cat-file --filters --path="$path" "$new" >"$scratch/new"
    git merge-file -q -p "./$path" "$scratch/old" "$scratch/new" >"$scratch/merged" || exit 1
    [ "$action" = check ] || cat "$scratch/merged" >"./$path"
fi

case $action:$old_mode:$new_mode in
write:100644:100755) chmod +x "./$path" ;;
write:100755:100644) chmod a-x "./$path" ;;
esac
