#!/bin/bash
# Usage: check.sh PREFIX [--record]
# Checks an installed tree against the first release: the library's recorded ABI, and a program and
# a module built with that release's headers, which are in first/ and never change. It also checks
# that the protocol still has every field and constant that wire.txt lists.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
prefix=$(realpath "$1")
work=$(mktemp -d /tmp/wsd-test-XXXXXX)
trap 'rm -rf "$work"' EXIT

abidw --headers-dir "$prefix/include/ws" --drop-private-types --drop-undefined-syms \
    --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --short-locs \
    --exported-interfaces-only --out-file "$work/now.abi" "$prefix/lib/libwsclient.so"
recorded=$here/first/libwsclient-$(uname -m).abi
[[ ${2-} != --record ]] || cp "$work/now.abi" "$recorded"
if [[ -e $recorded ]]; then
    abidiff --no-added-syms --suppressions "$here/growth.abignore" "$recorded" "$work/now.abi"
else
    echo "No ABI is recorded for $(uname -m)."
fi

sed 's|//.*||' "$prefix/share/wsd/wsd.proto" |
    awk '/^(message|enum) / { type = $2 } /= *[0-9]+/ { $1 = $1; print type ": " $0 }' |
    sort >"$work/wire.txt"
[[ ${2-} != --record ]] || cp "$work/wire.txt" "$here/wire.txt"
if grep -Fxvf "$work/wire.txt" "$here/wire.txt"; then
    echo "The protocol has lost or changed those." >&2
    exit 1
fi

cc -O2 -I"$here/first" -shared -fPIC "$here/module.c" -o "$work/module.so"
cc -O2 -I"$here/first" "$here/program.c" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lwsclient -o "$work/program"
export WSD_SOCKET=$work/socket
exec {log}< <(exec "$prefix/bin/wsd" --config /dev/null 2>&1)
daemon=$!
trap 'kill $daemon; rm -rf "$work"' EXIT
while read -r -u $log line && [[ $line != *listening* ]]; do :; done
for mode in '' socket inline; do
    WSD_MODE=$mode "$work/program"
done
echo "The first release's ABI holds."
