# shellcheck shell=bash
# What the scripts share: the packages that each job needs, installing them, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A need is DEBIAN-PACKAGE=SIGN, and either side may offer alternatives with "|". The sign shows
# that the need is met, by whatever means: a command, a pkg-config module (NAME.pc) or a path.
# shellcheck disable=SC2034 # for the scripts that source this file
{
    build_needs=(
        gcc=cc libc6-dev=/usr/include/stdio.h cmake=cmake ninja-build=ninja pkg-config=pkg-config
        libuv1-dev=libuv.pc libgmp-dev=gmp.pc libjansson-dev=jansson.pc liblmdb-dev=lmdb.pc
        libcurl4-openssl-dev=libcurl.pc libsodium-dev=libsodium.pc libxxhash-dev=libxxhash.pc
        libssl-dev=openssl.pc
        libzstd-dev=libzstd.pc libhiredis-dev=hiredis.pc
        libpcre2-dev=libpcre2-8.pc 'libllhttp-dev|node-llhttp=libllhttp.pc|/usr/share/llhttp'
    )
    # libsystemd is optional, so a machine that cannot have it is not asked for it.
    if command -v apt-get >/dev/null; then
        build_needs+=(libsystemd-dev=libsystemd.pc)
    fi
    develop_needs=("${build_needs[@]}" libcmocka-dev=cmocka.pc nodejs=node npm=npm)
    test_needs=(
        chromium=chromium 'fonts-dejavu-core=/usr/share/fonts/*/dejavu*|/usr/share/fonts/dejavu*'
        systemd=systemd-analyze openssl=openssl socat=socat curl=curl
        redis-tools=redis-check-rdb # Redis itself, without the service: see support/redis.js
        'nginx-light=nginx|/usr/sbin/nginx'
    )
    lint_needs=(clang-format=clang-format clang-tidy=clang-tidy shellcheck=shellcheck git=git)
}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

is_present() {
    local sign signs
    IFS='|' read -ra signs <<<"$1"
    for sign in "${signs[@]}"; do
        case $sign in
        *.pc) pkg-config --exists "${sign%.pc}" 2>/dev/null ;;
        /*) compgen -G "$sign" >/dev/null ;;
        *) command -v "$sign" >/dev/null ;;
        esac && return 0
    done
    return 1
}

# Writes to standard error only, since standard output may belong to an MCP client.
apt_get() {
    local sudo=()
    if ((EUID != 0)); then
        is_present sudo || die "there is no sudo; as root, run: apt-get ${*@Q}"
        sudo=(sudo)
    fi
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 "$@" >&2
}

# need NEED...: installs what is missing.
need() {
    local entry missing=()
    for entry; do
        is_present "${entry#*=}" || missing+=("${entry%%=*}")
    done
    ((${#missing[@]} > 0)) || return 0
    is_present apt-get ||
        die "there is no apt; install your system's counterparts of: ${missing[*]}"
    echo "Installing ${missing[*]}" >&2
    apt_get update || true # one unreachable source need not stop the others
    apt_get satisfy -y --no-install-recommends "${missing[@]}"
}

# need_node_modules [DIR]: installs what the package-lock.json of DIR, or of tests, lists.
# shellcheck disable=SC2120 # most scripts give no DIR
need_node_modules() {
    local dir=${1:-$root/tests}
    [[ $dir/node_modules/.package-lock.json -nt $dir/package-lock.json ]] ||
        (cd "$dir" && npm ci --ignore-scripts --no-audit --no-fund >&2)
}

# configure DIR CMAKE-OPTION...
configure() {
    CMAKE_GENERATOR=Ninja cmake --log-level=WARNING -S "$root" -B "$1" "${@:2}" >&2
}

# build DIR CMAKE-OPTION...
build() {
    cmake --build "$1" --parallel "$(nproc)" "${@:2}" >&2
}
