#!/bin/bash
# Usage: installcheck.sh PREFIX
# Does what the manual tells a newcomer to, against an installed tree.
set -euo pipefail

prefix=$1
here=$(dirname "$(realpath "$0")")
examples=$here/../examples
work=$(mktemp -d /tmp/wsd-test-XXXXXX)
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig XDG_RUNTIME_DIR=$work XDG_CONFIG_HOME=$work
unset WSD_SOCKET WSD_PROGRAM WSD_MODE LD_LIBRARY_PATH

clean_up() {
    local pid
    if pid=$("$prefix/bin/wsctl" --socket "$work/wsd/socket" status --json | jq .pid); then
        kill "$pid"
    fi
    rm -rf "$work"
}
trap clean_up EXIT

prints() {
    if [[ -e /run/wsd/socket ]]; then
        echo "Not running $2, which would use this machine's system daemon."
    else
        [[ $("$2") == "$1" ]]
    fi
}

read -ra cflags < <(pkg-config --cflags wsclient)
read -ra libs < <(pkg-config --libs wsclient)
for compiler in cc 'c++ -std=c++20 -x c++'; do
    $compiler -O2 -shared -fPIC "${cflags[@]}" "$examples/scale/scale.c" -o "$work/scale.so"
    $compiler "${cflags[@]}" "$examples/scale/main.c" "${libs[@]}" -o "$work/scale"
    prints 1999998 "$work/scale"
done
c++ -O2 "$examples/lambda/main.cpp" "${cflags[@]}" "${libs[@]}" -o "$work/lambda"
prints 2 "$work/lambda"

CMAKE_PREFIX_PATH=$prefix "$here/cmake.sh" "$examples" "$work/cmake"
prints 2 "$work/cmake/lambda/lambda"
prints 1999998 "$work/cmake/scale/program"

[[ -d $(pkg-config --variable=moduledir wsclient) ]]
systemd-analyze verify --man=no --recursive-errors=no "$prefix"/lib/systemd/system/wsd.{socket,service}
systemd-analyze verify --man=no --recursive-errors=no "$prefix"/lib/systemd/user/wsd.{socket,service}
systemd-analyze security --offline=true --threshold=20 "$prefix/lib/systemd/system/wsd.service" >/dev/null
[[ -e $prefix/share/man/man3/ws_join2.3 ]]
for page in "$prefix"/share/doc/wsd/{,docs/}*.md; do
    while read -r link; do
        [[ -e $(dirname "$page")/$link ]] || { echo "$page has a broken link: $link" >&2; exit 1; }
    done < <(grep -oP '\]\(\K(?!https?:)[^)# ]+(?=[)#])' "$page")
done
grep -qF '[&](int64_t i)' "$prefix/share/doc/wsd/README.md" # A lambda is not taken for a link.
echo "The installed tree works."
