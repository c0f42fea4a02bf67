#!/bin/bash
# Usage: run.sh BUILD_FOLDER LIBRARY_PACKAGE...
# Cross-builds the whole tree in BUILD_FOLDER/aarch64, and runs the scheduler's suites under
# emulation. Memory orders are left to the model checks.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
folder=$(realpath "$1")/aarch64
sysroot=$folder/sysroot
shift
# shellcheck source=tests/debian_sources.sh
. "$here/../debian_sources.sh"

if [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]]; then
    echo "Fetching the libraries into $sysroot" >&2
    rm -rf "$folder"
    mkdir -p "$folder"
    debian_sources | mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$*" '' "$sysroot" -
    # Links to the machine's own root would lead out of it.
    find "$sysroot" -type l -lname '/*' -printf '%l\0%p\0' |
        while IFS= read -rd '' target && IFS= read -rd '' link; do ln -sfn "$sysroot$target" "$link"; done
    echo "$*" >"$folder/packages"
fi

cd "$folder"
export PKG_CONFIG_SYSROOT_DIR=$sysroot
export PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig
"$here/../../configure" --quiet --host=aarch64-linux-gnu --enable-werror --disable-openmp \
    CC="aarch64-linux-gnu-gcc --sysroot=$sysroot" CXX="aarch64-linux-gnu-g++ --sysroot=$sysroot" \
    PKG_CONFIG=pkg-config MANIFEST_TOOL=:
make -s -j"$(nproc)" LIBTOOLFLAGS=--quiet check-programs >/dev/null
# On one CPU, since QEMU 7.2 on x86 lets a load-acquire pass a store-release, as aarch64 does not.
cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
WSD_TEST_LAUNCHER="taskset -c $cpu qemu-aarch64 -L $sysroot" tests/run.sh deque scheduler seating runtime

# The OpenMP runtime has assembly of its own. The emulator cannot start the programs that one case does.
emulate=(taskset -c "$cpu" qemu-aarch64 -L "$sysroot" -E "LD_LIBRARY_PATH=$PWD/wsrun/.libs"
    -E WSD_SOCKET=/nonexistent -E WSD_VERBOSE=1 tests/wsrun/programs/cases)
mapfile -t cases < <("${emulate[@]}" | grep -vx what_a_member_starts_is_not_pinned)
for name in "${cases[@]}" remembering; do
    output=$("${emulate[@]}" "$name" 2>&1) || { echo "FAIL $name: $output"; exit 1; }
done
echo "${#cases[@]} OpenMP cases passed, on fibers"
