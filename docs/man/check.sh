#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Lints the man pages, and checks that each public function and macro is on exactly one NAME line.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

map=../../libclient/libwsclient.map
headers=(../../libclient/include/ws/client.h ../../proto/include/ws/module.h)
status=0

complain() {
    echo "docs/man: $*" >&2
    status=1
}

# Exported functions, inline functions, macros with a body, and the combiners that macros define.
public=$(
    sed -nE 's/^ *(ws_\w+);.*/\1/p' "$map" &&
        sed -nE -e 's/^static inline [^(]*\b(\w+)\(.*/\1/p' \
            -e 's/^#define (WS_\w+)[( ].*/\1/p' \
            -e 's/^WS_SUM_\((\w+),.*/\1/p' \
            -e 's/^WS_BEST_\((\w+),.*/\1 \1_init/p' "${headers[@]}"
)

for page in *.[1-8]; do
    mandoc -Tlint -Wwarning "$page" || complain "$page does not pass mandoc"
    grep -qwF "docs/man/$page" Makefile.am || complain "$page is not in Makefile.am"
done

declare -A page_of
for page in *.3; do
    for name in $(sed -e '1,/^\.SH NAME/d' -e '/\\-/{s/\\-.*//;q;}' "$page" | tr , ' '); do
        [[ -z ${page_of[$name]:-} ]] || complain "$name is in both ${page_of[$name]} and $page"
        page_of[$name]=$page
    done
done

for name in $public; do
    [[ $name == *_ || -n ${page_of[$name]:-} ]] || complain "$name is on no page's NAME line"
done
exit "$status"
