#!/bin/sh
# Installs the package for this host, from the directories beside this script. Arguments are passed to apt-get.
set -eu

fail() {
    echo "arpwarden: $1" >&2
    exit 2
}

warn_if_missing() {
    if [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" != installed ]; then
        echo "arpwarden: the recommended package $1 is not installed; without it, $2" >&2
    fi
}

command -v dpkg >/dev/null || fail "this system has no dpkg; install from the wheel, as deployment.md describes"
architecture=$(dpkg --print-architecture)
case $architecture in
    arm64 | amd64) ;;
    armhf | armel | i386) fail "this is a 32-bit system ($architecture); arpwarden needs a 64-bit operating system" ;;
    *) fail "there is no package for $architecture, only for arm64 and amd64" ;;
esac

. /etc/os-release
set -- "$(cd "$(dirname "$0")" && pwd)/$ID-${VERSION_ID:-}"/arpwarden_*_"$architecture".deb "$@"
[ -f "$1" ] || fail "there is no $architecture package here for $PRETTY_NAME; install from the wheel, as deployment.md describes"

# apt-get fails if its package lists offer a recommended package that it cannot download, as on an offline gateway.
if ! apt-get install --download-only --yes -o Acquire::Retries=0 -o Acquire::http::Timeout=5 "$@" >/dev/null 2>&1; then
    set -- --no-install-recommends "$@"
fi
apt-get install "$@"
warn_if_missing logrotate "the event log in /var/log/arpwarden is never rotated"
warn_if_missing ca-certificates "a TLS collector or webhook needs the option ca_file"
