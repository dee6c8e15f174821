# shellcheck shell=sh
# usage: detect.sh WORKSPACE
# Prints the checks of every project in the workspace, one a line, in these fields:
#
#   folder, manifest, kind, command, runners, sources, install, hosts
#
# The kind is build, lint, test, or spare: tried only if the test before it fails without running
# one. A check is not needed if another has already run one of its "runners" there. "sources" are
# the globs of the project's code and manifests, "install" gets its dependencies, and "hosts" is what that needs
# from --allow.
cd "$1" || exit
root=$PWD
exec 3>&1 >/dev/null 2>&1

offer() {
    printf '%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n' "$folder" "$manifest" "$1" "$2" "$runners" "$sources" \
        "$install" "$hosts" >&3
}

# Prints the nearest folder above for which a command succeeds, as a relative path.
above() {
    up=. rest=$folder
    while [ "$rest" != . ]; do
        up=$up/.. rest=$(dirname "$rest")
        (cd "$up" && eval "$1") >/dev/null && echo "${up#./}" && return
    done
    return 1
}

has_target() {
    cat GNUmakefile makefile Makefile | grep -Eq "^([^#=:[:space:]]+ +)*$1( [^=:]*)?:([^=]|\$)"
}

find_make() {
    [ -f GNUmakefile ] || [ -f makefile ] || [ -f Makefile ] || return
    # Below another build, it is usually a part of that one.
    [ "$folder" = "$start" ] || has_target test || has_target check || return
    case $start/ in "$folder"/*) ;; *) above '[ -f Makefile ] || [ -f Makefile.am ]' && return ;; esac
    manifest=Makefile
    # Where it only wraps another language's tool, "all" tends to run the tests a second time.
    if [ -f go.mod ] || [ -f Cargo.toml ] || [ -f package.json ] || [ -f pyproject.toml ]; then
        :
    elif has_target all; then
        offer build 'make all'
    elif has_target build; then
        offer build 'make build'
    elif ls ./*.c || ls ./*.cc || ls ./*.cpp || ls src/*.c || ls src/*.cpp; then
        offer build make
    fi
    ! has_target lint || offer lint 'make lint'
    for target in test check tests; do
        has_target $target && offer test "make $target" && return
    done
}

find_cargo() {
    [ -f Cargo.toml ] || return
    manifest=Cargo.toml runners=cargo sources='*.rs Cargo.*' install='cargo fetch' hosts=@cargo all=
    if grep -q '^\[workspace' Cargo.toml; then
        all=' --workspace'
    elif above 'grep -q "^.workspace" Cargo.toml' && [ "$folder" != "$start" ]; then
        return
    fi
    { [ -f clippy.toml ] || [ -f .clippy.toml ] || grep -q 'lints.clippy' Cargo.toml; } &&
        cargo clippy --version && offer lint "cargo clippy$all"
    offer test "cargo test$all"
}

# The test command builds and vets every package.
find_go() {
    [ -f go.mod ] || return
    manifest=go.mod runners=go sources='*.go go.mod go.sum' install='go mod download' hosts=@go
    offer test 'go test ./...'
}

# Prints the names of the scripts whose name and text match.
scripts() {
    tr -d '\r\n' <package.json | sed -n 's/.*"scripts"[[:space:]]*:[[:space:]]*{\(\([^}"]*"\([^"\\]*\\.\)*[^"\\]*"\)*\).*/\1/p' |
        grep -Eo '"([^"\\]|\\.)*"[[:space:]]*:[[:space:]]*"([^"\\]|\\.)*"' |
        grep -E "^\"($1)\"[^\"]*\".*(${2-.})" | grep -v 'no test specified' | cut -d '"' -f 2 | grep .
}

find_node() {
    [ -f package.json ] || return
    manifest=package.json runners='jest vitest mocha node' hosts=@npm
    sources='*.js *.[cm]js *.[jt]sx *.ts *.[cm]ts *.vue *.svelte package*.json pnpm-lock.yaml yarn.lock'
    top=$(above '[ -f pnpm-workspace.yaml ] || grep -q \"workspaces\" package.json') || top=.
    tool=npm
    for other in pnpm:pnpm-lock.yaml yarn:yarn.lock; do
        { [ -f "$top/${other#*:}" ] || grep -q "\"${other%:*}@" "$top/package.json"; } &&
            command -v "${other%:*}" && tool=${other%:*} && break
    done
    install="$tool install"
    [ "$tool" != npm ] || install='npm install --no-audit --no-fund'
    [ "$top" = . ] || install="cd $top && $install"
    for step in build lint; do
        scripts $step && ! scripts '(pre|post)?test' "(run|yarn|pnpm|run-[sp].*|npm-run-all.*) $step([ \"]|\$)" &&
            offer $step "$tool run $step"
    done
    ! scripts test || offer test "$tool test"
    for name in $(scripts 'test[-:][[:alnum:]:_-]+|unit' 'jest|vitest|mocha|node ' | grep -v 'watch\|debug\|update'); do
        scripts test && offer spare "$tool run $name" && continue
        offer test "$tool run $name" && break
    done
}

find_maven() {
    [ -f pom.xml ] || return
    above 'grep -q "<module>" pom.xml' && [ "$folder" != "$start" ] && return
    manifest=pom.xml runners=maven sources='*.java *.kt pom.xml' hosts=@maven
    tool=mvn
    command -v mvn || [ ! -x mvnw ] || tool=./mvnw
    install="$tool -B -q dependency:resolve"
    offer test "$tool -B test"
}

find_gradle() {
    ls -d build.gradle* || ls -d settings.gradle* || return
    # A project that has both builds its one suite either way.
    [ -f pom.xml ] && command -v mvn && return
    above 'ls settings.gradle*' && [ "$folder" != "$start" ] && return
    manifest=build.gradle runners=gradle sources='*.java *.kt *.gradle *.kts'
    hosts='*.gradle.org repo.maven.apache.org'
    tool=gradle
    [ ! -x gradlew ] || tool=./gradlew
    offer test "$tool cleanTest test --continue"
}

# The environment that is active, else the project's own, else the one that its tool keeps for it.
interpreter() {
    [ -n "${VIRTUAL_ENV-}" ] && [ -x "$VIRTUAL_ENV/bin/python" ] && echo "$VIRTUAL_ENV/bin/python" && return
    up='' rest=$folder
    while :; do
        for env in "$up.venv" "${up}venv" "${up}env" "$up"*env*/ "$up".*env*/; do
            env=${env%/}
            [ -f "$env/pyvenv.cfg" ] && [ -x "$env/bin/python" ] && echo "$env/bin/python" && return
        done
        [ "$rest" != . ] || break
        up=../$up rest=$(dirname "$rest")
    done
    for env in "${UV_PROJECT_ENVIRONMENT-}" "$([ -f poetry.lock ] && poetry env info -p)" \
        "$([ -f Pipfile ] && pipenv --venv)" "$(grep -q '^.tool.hatch.envs' pyproject.toml && hatch env find)" \
        "${CONDA_PREFIX-}"; do
        [ -n "$env" ] && [ -x "$env/bin/python" ] && echo "$env/bin/python" && return
    done
    echo python3
}

# Prints a pyproject.toml's dependencies, for pip to read.
DEPENDENCIES='import tomllib; print(*tomllib.load(open("pyproject.toml", "rb")).get("project", {}).get("dependencies", []), sep="\n")'

find_python() {
    manifest='the Python project' runners='pytest unittest' hosts=@pip
    sources='*.py pyproject.toml setup.cfg requirements*.txt uv.lock'
    [ -f pyproject.toml ] || [ -f setup.py ] || [ -f setup.cfg ] || [ -f tox.ini ] || [ -f pytest.ini ] ||
        [ -f requirements.txt ] || [ -f manage.py ] || {
        # Tests alone count where cordon was started, or above it in a workspace with no manifest.
        case $start/ in "$folder"/*) ;; *) [ "$folder" = . ] || return ;; esac
        [ "$folder" = . ] || [ "$folder" = "$start" ] && [ -z "$wrapped" ] || return
        ls test*.py || ls ./*_test.py || ls tests/test*.py || ls test/test*.py || return
        manifest='the Python tests'
    }
    find . -maxdepth 4 '(' -name '.?*' -o -name node_modules -o -name site-packages ')' -prune -o \
        '(' -name 'test*.py' -o -name '*_test.py' ')' -print | grep -q . || return
    path=$(interpreter)
    python=$path
    case $path in *[!A-Za-z0-9_./+-]*) python="'$(printf %s "$path" | sed "s/'/'\\\\''/g")'" ;; esac
    pip="$python -m pip install -q"
    [ "$path" != python3 ] || pip="PIP_BREAK_SYSTEM_PACKAGES=1 $pip --user"
    if [ -f uv.lock ] && command -v uv; then
        install='uv sync'
    elif [ -s requirements.txt ]; then
        install="$pip -r requirements.txt"
        ! grep -q '^dependencies' pyproject.toml || install="$python -c '$DEPENDENCIES' | $install -r /dev/stdin"
    elif grep -q '^.build-system' pyproject.toml || [ -f setup.py ]; then
        install="$pip -e ."
    elif grep -q '^dependencies' pyproject.toml; then
        install="$python -c '$DEPENDENCIES' | $pip -r /dev/stdin"
    fi
    command -v ruff && { [ -f ruff.toml ] || [ -f .ruff.toml ] || grep -q '^.tool.ruff' pyproject.toml; } &&
        offer lint 'ruff check .'
    wants_pytest=$(grep -ls pytest pyproject.toml setup.cfg tox.ini pytest.ini requirements*.txt conftest.py tests/conftest.py)
    if [ -f manage.py ] && [ -z "$wants_pytest" ]; then
        offer test "$python manage.py test --noinput"
    elif "$path" -c 'import importlib.util as u; raise SystemExit(not u.find_spec("pytest"))'; then
        offer test "$python -m pytest -q"
    elif [ "$path" = python3 ] && command -v pytest; then
        offer test 'pytest -q'
    elif [ -n "$wants_pytest" ] || grep -rqsE '^(import|from) pytest' --include='*.py' test*.py tests test; then
        install="${install:+$install && }$pip pytest"
        offer test "$python -m pytest -q"
    elif ls tests/test*.py && [ ! -f tests/__init__.py ]; then
        offer test "$python -m unittest discover -s tests"
    else
        offer test "$python -m unittest"
    fi
}

build_folder() {
    # The Landlock tier has no /tmp, and each of its jails has another TMPDIR.
    [ -n "${CORDON_ROOT-}" ] && tmp=\$TMPDIR || tmp=/tmp
    [ "$folder" = . ] && echo "$tmp/$1" || echo "$tmp/$1-$(echo "$folder" | cksum | cut -d ' ' -f 1)"
}

find_cmake() {
    grep -qi '^ *project *(' CMakeLists.txt || return
    above '[ -f CMakeLists.txt ]' && [ "$folder" != "$start" ] && return
    manifest=CMakeLists.txt runners=ctest sources='*.[ch] *.cc *.[ch]pp *.cxx'
    out=$(build_folder build)
    build="cmake -S . -B $out && cmake --build $out -j \$(nproc)"
    if grep -rEqi --include=CMakeLists.txt 'enable_testing|include *\( *CTest' .; then
        offer test "$build && cd $out && ctest --output-on-failure"
    else
        offer build "$build"
    fi
}

find_meson() {
    grep -q '^project *(' meson.build || return
    above '[ -f meson.build ]' && return
    manifest=meson.build runners='meson ctest' sources='*.[ch] *.cc *.[ch]pp *.cxx'
    out=$(build_folder meson)
    offer test "meson setup $out && meson test -C $out --print-errorlogs"
}

find_autoconf() {
    [ -f configure.ac ] && [ ! -f Makefile ] || return
    manifest=configure.ac runners='automake meson ctest' sources='*.[ch] *.cc *.[ch]pp *.cxx'
    offer test 'autoreconf -i && ./configure && make -k check VERBOSE=1'
}

MANIFESTS='GNUmakefile|[Mm]akefile|Cargo.toml|go.mod|package.json|pom.xml|(build|settings).gradle(.kts)?'
MANIFESTS="$MANIFESTS|pyproject.toml|setup.(py|cfg)|(tox|pytest).ini|requirements.txt|manage.py"
MANIFESTS="$MANIFESTS|CMakeLists.txt|meson.build|configure.ac"
# Their manifests are other people's, or the tests' own input.
FOREIGN='(^|/)(node_modules|site-packages|vendor(ed)?|third[-_]?party|external|deps|subprojects|'
FOREIGN="$FOREIGN"'_*fixtures_*|test-?_?data|templates?|\.[^/]+|(tests?|spec|__tests__)/[^/]+)/'

start=${OLDPWD#"$root"}
start=${start#/}
start=${start:-.}
{
    for folder in "$start" .; do
        until echo "$folder" && [ "$folder" = . ]; do folder=$(dirname "$folder"); done
    done
    { git -c core.quotepath=off ls-files -co --exclude-standard ||
        find . '(' -name '.?*' -o -name node_modules ')' -prune -o -type f -print | cut -c 3-; } |
        grep -E "/($MANIFESTS)\$" | grep -Ev "^\"|$FOREIGN" | sed 's,/[^/]*$,,'
} | LC_ALL=C sort -u | while IFS= read -r folder; do
    cd "$root/$folder" || continue
    wrapped=
    has_target '(tests?|check)' && wrapped=1
    for kind in make cargo go node maven gradle python cmake meson autoconf; do
        runners='' sources='' install='' hosts=''
        "find_$kind" </dev/null || :
    done
done
