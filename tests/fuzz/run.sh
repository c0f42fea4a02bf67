#!/bin/bash
# Builds the targets in BUILD_FOLDER/fuzz, and runs both at once. README.md has the rest.
set -euo pipefail
shopt -s extglob globstar
root=$(realpath "$(dirname "$(realpath "$0")")/../..")
build=$(realpath "${1:?usage: run.sh BUILD_FOLDER [SECONDS]}")
out=$build/fuzz

packages=(libprotobuf-c liburing libsystemd hwloc inih)
read -ra flags <<<"$(pkg-config --cflags "${packages[@]}") ${FUZZ_CFLAGS-}"
read -ra libraries <<<"$(pkg-config --libs "${packages[@]}") -lsupc++"
flags+=(-std=gnu11 -pthread -O1 -g -Wall -Wextra -Werror -fno-sanitize-recover=all)
flags+=(-fsanitize={fuzzer,address,undefined})
includes=(-include "$build/config.h" -I"$root" -I"$build" -I"$root/proto/include")
includes+=(-D{BINDIR,MODULEDIR,SYSCONFDIR}'="/dev/null"')

# The daemon's stand-ins for the C library's functions would displace the sanitizers' own.
# Objects are named by their paths, since two folders may have files of one name.
compile() {
    local source name
    for source in "$root"/{common,daemon,proto,tests/fuzz}/**/*.c; do
        name=${source#"$root"/}
        [[ $name == */main.c || $name == */interpose.c || $name == */server.c || $name == *.pb-c.c ]] ||
            printf '%s\0' "$source" "-o$out/objects/${name//\//-}.o"
    done | xargs -0 -n2 -P"$(nproc)" clang "${flags[@]}" "${includes[@]}" -c
    clang "${flags[@]}" "${includes[@]}" -c "$build/proto/wsd.pb-c.c" -o "$out/objects/wsd.pb-c.o"
}

link_target() {
    local target=$1
    shift
    clang "${flags[@]}" -Wl,--wrap={getsockopt,probe_module,account_deinit} -o "$out/$target" \
        "$out"/objects/!(*-target_*|*-mutator.*) "${@/#/$out/objects/tests-fuzz-}" "${libraries[@]}"
}

fuzz() {
    local target=$1 log=$out/$1.log
    "$root/tests/fuzz/seeds.sh" "$target" "$corpus/$target"
    if ! UBSAN_OPTIONS=print_stacktrace=1 "$out/$target" "${options[@]}" \
        -artifact_prefix="$out/$target-" "$corpus/$target" >"$log" 2>&1; then
        grep -v '^#[0-9]' "$log" >&2
        return 1
    fi
    echo "$target: $(grep DONE "$log")"
}

options=(-max_len=1024 -len_control=0 -timeout=60 -close_fd_mask=2 -max_total_time="${2-5}")
if (($# > 1)); then
    corpus=$out/corpus
else
    corpus=$out/fresh
    options+=(-seed=1)
fi

rm -rf "$out"/{objects,fresh}
mkdir -p "$out/objects"
compile
link_target requests target_requests.c.o mutator.c.o
link_target ring target_ring.c.o

fuzz requests &
requests=$!
fuzz ring &
ring=$!
status=0
wait $requests || status=1
wait $ring || status=1
exit $status
