# shellcheck shell=sh
# Stands on PATH in the place of a program whose tests no variable can reach; see start.sh.
program=${0##*/}
runners=${runners:?is set by the stub that start.sh writes}
wrapped_path=$PATH
around=:$PATH:
while [ "${around#*:"${0%/*}":}" != "$around" ]; do
    around=${around%%:"${0%/*}":*}:${around#*:"${0%/*}":}
done
around=${around#:}
PATH=${around%:}
# A test runner that has begun to report unsets this, so that its tests see the real programs.
[ -n "${CORDON_REPORTS-}" ] || exec "$program" "$@"
real=$(command -v "$program")

selected() {
    sed -n "s/^$program $1 //p" "$CORDON_REPORTS/selection"
}

case $program/${1-} in
go/test)
    shift
    packages=$(selected group)
    names=$(selected name | sed 's,/.*,,' | sort -u | paste -sd '|' -)
    case " $* " in *' -run'* | *' --run'*) names= ;; esac
    for word; do
        shift
        if [ "$word" = ./... ] && [ -n "$packages" ] && [ -f go.mod ]; then
            # shellcheck disable=SC2086 # a list of words
            set -- "$@" $packages
        elif [ "$word" != -failfast ]; then
            set -- "$@" "$word"
        fi
    done
    # A run of all the tests has vetted the code.
    exec "$real" test -v -count=1 ${packages:+-vet=off} ${names:+"-run=^($names)\$"} "$@"
    ;;
cargo/test | cargo/t)
    shift
    for word; do
        shift
        case $word in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac
    done
    exec "$real" test --no-fail-fast "$@"
    ;;
python*)
    # The command may have set a path of its own.
    case ${PYTHONPATH-} in
    *$runners/python*) ;;
    *) export PYTHONPATH="$runners/python${PYTHONPATH:+:$PYTHONPATH}" ;;
    esac
    ;;
node/*)
    options="--require $runners/preload.cjs"
    case $("$real" --version) in
    v[2-9][0-9].*)
        options="$options --test-reporter=$runners/node-test.cjs --test-reporter-destination=stdout"
        case "$CORDON_NODE_OPTIONS $*" in
        *--test-reporter-destination*) ;;
        *--test-reporter*) options="$options --test-reporter-destination=stdout" ;;
        *) options="$options --test-reporter=spec --test-reporter-destination=stdout" ;;
        esac
        ;;
    esac
    case ${NODE_OPTIONS-} in *$runners*) ;; *) CORDON_NODE_OPTIONS=${NODE_OPTIONS-} ;; esac
    export NODE_OPTIONS="$options $CORDON_NODE_OPTIONS"
    ;;
esac
PATH=$wrapped_path exec "$real" "$@"
