#!/bin/bash
# Usage: launcher.sh PREFIX
# Uses each of wsrun's options and variables, and links its runtime directly.
set -euo pipefail

prefix=$1
work=$(mktemp -d /tmp/wsd-test-XXXXXX)
trap 'rm -rf "$work"' EXIT
cat >"$work/team.c" <<'END'
int main(void)
{
    int count = 0;
#pragma omp parallel num_threads(3) reduction(+ : count)
    count++;
    return count != 3;
}
END
gcc -fopenmp "$work/team.c" -o "$work/team"

options=(--priority urgent --max-workers 1 --socket "$WSD_SOCKET" --verbose)
[[ $("$prefix/bin/wsrun" "${options[@]}" "$work/team" 2>&1) == wsrun:* ]]
variables=$("$prefix/bin/wsrun" "${options[@]}" --env)
for line in "LD_PRELOAD=$prefix/lib/wsd/openmp/libgomp.so.1" WSD_PRIORITY=urgent WSD_MAX_WORKERS=1 WSD_VERBOSE=1; do
    grep -qxF "$line" <<<"$variables"
done

read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs wsd-openmp)
gcc "$work/team.c" "${flags[@]}" -o "$work/team"
for members in threads fibers; do
    [[ $(WSD_VERBOSE=1 WSD_MEMBERS=$members "$work/team" 2>&1) == wsrun:* ]]
done

gcc -fopenmp "$work/team.c" -Wl,--no-as-needed -l:libopenblas.so.0 -o "$work/team"
for list in none llvm,mkl,openblas; do
    for count in fixed dynamic; do
        WSD_ADOPT=$list WSD_OPENBLAS_THREADS=$count "$prefix/bin/wsrun" "$work/team"
    done
done
