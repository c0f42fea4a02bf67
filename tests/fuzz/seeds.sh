#!/bin/bash
# Writes a target's seeds into a folder, from the text in TARGET.seeds.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
target=${1:?usage: seeds.sh TARGET FOLDER}
folder=${2:?usage: seeds.sh TARGET FOLDER}

encode_requests() {
    printf '%b' "\\0$1"
    protoc-c -I"$here/../../proto" --encode=wsd.Request wsd.proto <<<"$2"
}

encode_ring() {
    local number
    printf '%s' "$1"
    for number in $2; do
        printf '%b' "\\0$(printf '%o' "$number")"
    done
}

mkdir -p "$folder"
count=0
while read -r first rest; do
    case $first in
    '#') ;;
    '') count=$((count + 1)) && : >"$folder/seed-$count" ;;
    *) { "encode_$target" "$first" "$rest" && printf '\xfe\xed'; } >>"$folder/seed-$count" || exit ;;
    esac
done <"$here/$target.seeds"
