#!/bin/bash
# Usage: installcheck.sh PREFIX
# Does what the README tells a newcomer to, against an installed tree.
set -euo pipefail

prefix=$1
example=$(dirname "$(realpath "$0")")/../examples/scale
work=$(mktemp -d /tmp/wsd-test-XXXXXX)
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig XDG_RUNTIME_DIR=$work
unset WSD_SOCKET WSD_PROGRAM WSD_MODE LD_LIBRARY_PATH

clean_up() {
    local pid
    if pid=$("$prefix/bin/wsctl" --socket "$work/wsd/socket" status --json | jq .pid); then
        kill "$pid"
    fi
    rm -rf "$work"
}
trap clean_up EXIT

read -ra cflags < <(pkg-config --cflags wsclient)
read -ra libs < <(pkg-config --libs wsclient)
cc -O2 -shared -fPIC "${cflags[@]}" "$example/scale.c" -o "$work/scale.so"
cc "${cflags[@]}" "$example/main.c" "${libs[@]}" -o "$work/scale"
if [[ -e /run/wsd/socket ]]; then
    echo "Not running the example, which would use this machine's system daemon."
else
    [[ $("$work/scale") == 1999998 ]]
fi

[[ -d $(pkg-config --variable=moduledir wsclient) ]]
systemd-analyze verify --man=no --recursive-errors=no "$prefix"/lib/systemd/system/wsd.{socket,service}
systemd-analyze verify --man=no --recursive-errors=no "$prefix"/lib/systemd/user/wsd.{socket,service}
echo "The installed tree works."
