# shellcheck shell=sh
# usage: start.sh FOLDER COMMAND
# Runs a check so that the test runners in it, however they are started, report on each test and
# carry on after a failure. reports.json says what is then read.
#
# FOLDER/selection narrows the run, with lines of the form "RUNNER KIND VALUE". The kinds "group" and
# "name" are of tests that must run, and "skip-group" and "skip-id" of tests that need not. A runner
# may always run more.
export CORDON_REPORTS="$1"
here=${0%/*}

# A check may run pytest several times, so the one name for its report is a pipe.
collect() {
    number=0
    until [ -e "$CORDON_REPORTS/done" ]; do
        number=$((number + 1))
        cat "$1" >"$CORDON_REPORTS/pytest-$number.xml" || break
    done
}

# pytest expands the variable only where one of its own tests has started it.
report=$1/report\$PYTEST_CURRENT_TEST
mkfifo "$report"
collect "$report" >/dev/null 2>&1 &
collector=$!
options="'--junitxml=$report' --maxfail=0 --continue-on-collection-errors"
if [ -s "$1/selection" ]; then
    narrow=$(sed -n "s/'/'\"'\"'/g; s/^pytest skip-group \(.*\)/'--ignore=\1'/p
        s/^pytest skip-id \(.*\)/'--deselect=\1'/p" "$1/selection")
    [ ${#narrow} -gt 60000 ] || options="$options $narrow"
fi
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:+$PYTEST_ADDOPTS }$options"
export TOX_OVERRIDE="${TOX_OVERRIDE:+$TOX_OVERRIDE;}testenv.pass_env+=PYTEST_ADDOPTS"

export PYTHONPATH="$here/python${PYTHONPATH:+:$PYTHONPATH}"

export CORDON_NODE_OPTIONS="${NODE_OPTIONS-}"
export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--require $here/preload.cjs"

# Otherwise a failure in one module keeps the tests of the others from running.
export MAVEN_OPTS="${MAVEN_OPTS:+$MAVEN_OPTS }-Dmaven.test.failure.ignore=true"

mkdir "$1/bin"
set -- "$2"
for program in cargo go node python python3; do
    command -v $program >/dev/null || continue
    printf '#!/bin/sh\nrunners=%s\n. %s/wrap.sh\n' "$here" "$here" >"$CORDON_REPORTS/bin/$program"
    set -- "$@" "$CORDON_REPORTS/bin/$program"
done
command=$1
shift
[ $# = 0 ] || chmod +x "$@"

shell=$(command -v bash) || shell='sh'
PATH=$CORDON_REPORTS/bin:$PATH "$shell" -c "$command"
status=$?

# Opening the pipe for reading too cannot block, and closing it ends a cat that is waiting.
: >"$CORDON_REPORTS/done"
while kill -0 $collector 2>/dev/null && [ -p "$report" ]; do
    : 1<>"$report"
    sleep 0.001
done
exit $status
