#!/bin/bash
# Usage: check.sh PREFIX [--record RELEASE]
# Checks an installed tree against each release that added to the interface. A release's folder has
# its library's recorded ABI, its headers in ws/, and a module and programs that use what it added.
# Those are built with its own headers, and with the installed ones. The folder never changes once
# the release is out. The script also checks that the protocol has every field and constant that
# wire.txt lists, and that the OpenMP runtime has every entry that openmp.txt lists.
set -euo pipefail
shopt -s nullglob

here=$(dirname "$(realpath "$0")")
prefix=$(realpath "$1")
abi=libwsclient-$(uname -m).abi
work=$(mktemp -d /tmp/wsd-test-XXXXXX)
trap 'rm -rf "$work"' EXIT

abidw --headers-dir "$prefix/include/ws" --drop-private-types --drop-undefined-syms \
    --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --short-locs \
    --exported-interfaces-only --out-file "$work/$abi" "$prefix/lib/libwsclient.so"
sed 's|//.*||' "$prefix/share/wsd/wsd.proto" |
    awk '/^(message|enum) / { type = $2 } /= *[0-9]+/ { $1 = $1; print type ": " $0 }' |
    sort >"$work/wire.txt"
nm -D --defined-only --with-symbol-versions "$prefix/lib/wsd/openmp/libgomp.so.1" |
    awk '$3 ~ /@/ { print $3 }' | LC_ALL=C sort >"$work/openmp.txt"
if [[ ${2-} == --record ]]; then
    cp -r "$work/$abi" "$prefix/include/ws" "$here/$3/"
    cp "$work/wire.txt" "$work/openmp.txt" "$here"
fi

if grep -Fxvf "$work/wire.txt" "$here/wire.txt"; then
    echo "The protocol has lost or changed those." >&2
    exit 1
fi

if grep -Fxvf "$work/openmp.txt" "$here/openmp.txt"; then
    echo "The OpenMP runtime has lost those." >&2
    exit 1
fi

export WSD_SOCKET=$work/socket
exec {log}< <(exec "$prefix/bin/wsd" --config /dev/null 2>&1)
daemon=$!
trap 'kill $daemon; rm -rf "$work"' EXIT
while read -r -u $log line && [[ $line != *listening* ]]; do :; done

# Builds a program with the headers in a folder, and runs it in each mode.
run_program() {
    local source=$1 headers=$2 compiler=cc
    [[ $source == *.c ]] || compiler='c++ -std=c++17'
    $compiler -O1 -I"$headers" "$source" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lwsclient -o "$work/program"
    for mode in '' socket inline; do
        WSD_MODE=$mode "$work/program"
    done
}

for release in "$here"/*/; do
    if [[ -e $release/$abi ]]; then
        abidiff --no-added-syms --suppressions "$here/growth.abignore" "$release/$abi" "$work/$abi"
    else
        echo "No ABI is recorded for $(uname -m)."
    fi
    for headers in "$release" "$prefix/include"; do
        cc -O2 -I"$headers" -shared -fPIC "$here/first/module.c" -o "$work/module.so"
        cc -O2 -I"$headers" -shared -fPIC "$release/module.c" -o "$work/$(basename "$release").so"
        for source in "$release"/program.*; do
            run_program "$source" "$headers"
        done
    done
    [[ ! -e $release/launcher.sh ]] || "$release/launcher.sh" "$prefix"
    echo "The $(basename "$release") release's ABI holds."
done
