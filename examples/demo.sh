#!/bin/bash
# Usage: demo.sh PREFIX [FILE...]
# Several processes share one private daemon: first to simulate heat, then to compress files.
set -euo pipefail
export LC_ALL=C

prefix=$1
shift
examples=$prefix/libexec/wsd/examples
processes=4

for file in "$@"; do
    [[ -f $file && -r $file ]] || { printf 'demo: %q is not a readable file\n' "$file" >&2; exit 1; }
done
files=("$@")
if ((${#files[@]} == 0)); then
    mapfile -d '' files < <(find /usr/bin -type f -readable -size +256k -size -32768k -printf '%s %p\0' |
        sort -znr | sed -zn '1,8s/^[0-9]* //p')
fi

work=$(mktemp -d)
clean_up() {
    local running
    mapfile -t running < <(jobs -pr)
    ((${#running[@]} == 0)) || kill "${running[@]}"
    wait
    rm -rf "$work"
}
trap clean_up EXIT

# The files are reached through links, so that the output stays out of their folders.
links=()
for i in "${!files[@]}"; do
    mkdir "$work/$i"
    name=${files[i]##*/}
    links+=("$work/$i/${name:0:200}")
done

# Runs "$@" NUMBER in each of the processes, and sets `seconds` to how long they all took.
run_together() {
    local start=$EPOCHREALTIME pids=() number pid
    for ((number = 0; number < processes; number++)); do
        "$@" "$number" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    seconds=$(awk "BEGIN { printf \"%.2f\", $EPOCHREALTIME - $start }")
}

compress_share() {
    local i share=()
    for ((i = $1; i < ${#files[@]}; i += processes)); do
        share+=("${links[i]}")
    done
    ((${#share[@]} == 0)) || exec "$examples/wsgzip" "${share[@]}"
}

# The arguments are a name for the pictures, the command, and the process's number.
simulate() {
    exec "${@:2:$#-2}" -s 5000 "$work/heat-$1-${!#}.png"
}

# The daemon's first line says that it is listening.
export WSD_SOCKET=$work/socket
mkfifo "$work/log"
"$prefix/bin/wsd" 2>"$work/log" &
exec 3<"$work/log"
line=
until [[ $line == *" listening at "* ]]; do
    read -r line <&3
    echo "$line"
done

echo
echo "1. $processes copies of one unchanged OpenMP program, heat-openmp, run 5000 short loops each."
run_together simulate stock "$examples/heat-openmp"
echo "   by themselves: $seconds s"
run_together simulate wsrun "$prefix/bin/wsrun" "$examples/heat-openmp"
echo "   under wsrun:   $seconds s"

echo
echo "2. The same simulation, with its loop rewritten as a module that runs in the daemon."
run_together simulate module "$examples/heat"
echo "   That took $seconds s."
for picture in "$work"/heat-*.png; do
    cmp "$work/heat-stock-0.png" "$picture"
done
cp "$work/heat-stock-0.png" "$prefix/heat.png"
echo "   All twelve drew the same picture: $prefix/heat.png"

echo
echo "3. Up to $processes wsgzip processes compress ${#files[@]} file(s) with another module."
for i in "${!files[@]}"; do
    ln -s "$(realpath -- "${files[i]}")" "${links[i]}"
done
run_together compress_share
for i in "${!files[@]}"; do
    gzip -dc "${links[i]}.gz" | cmp - "${links[i]}"
    printf '%12d -> %12d bytes  %q\n' "$(stat -Lc %s "${links[i]}")" "$(stat -c %s "${links[i]}.gz")" \
        "${files[i]}"
done
echo "   That took $seconds s, and gzip reads every file back byte for byte."

echo
"$prefix/bin/wsctl" status
