#!/bin/bash
# Usage: run.sh BUILD_FOLDER
# Boots Debian under software emulation, and has guest.sh test the packages in BUILD_FOLDER/deb.
# The guest's root and kernel are kept in BUILD_FOLDER/guest. It has no network.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
guest=$build/guest
debs=("$build"/deb/{wsd,wsrun,libwsclient1,libwsclient-dev}_*.deb)
# shellcheck source=tests/debian_sources.sh
. "$here/../debian_sources.sh"

if [[ $EUID != 0 || $(dpkg --print-architecture) != amd64 ]] || ! grep -qx ID=debian /etc/os-release; then
    echo "This needs root, on Debian for amd64." >&2
    exit 1
fi

needed_packages() {
    echo systemd systemd-sysv udev dbus dbus-user-session libpam-systemd g++ pkgconf cmake make jq
    for deb in "${debs[@]}"; do
        dpkg-deb --field "$deb" Depends | sed -E 's/ *(\([^)]*\)|\|[^,]*)//g; s/,//g; s/libwsclient1//'
    done
}

make_root() {
    local kernel
    echo "Building the guest in $guest" >&2
    rm -rf "$guest"
    mkdir -p "$guest"
    cd "$guest"
    debian_sources | mmdebstrap --quiet --variant=essential --include="$1" '' root -
    cp "$here/test.service" root/etc/systemd/system
    mke2fs -q -t ext4 -d root root.img 2G
    kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2; exit }')
    apt-get -qq -o APT::Sandbox::User=root download "$kernel"
    dpkg-deb --fsys-tarfile linux-image*.deb | tar -xO --wildcards '*boot/vmlinuz*' >vmlinuz
    rm -rf root linux-image*.deb
    echo "$1" >packages
    cp "$here/test.service" .
}

packages=$(needed_packages | xargs)
if [[ $(cat "$guest/packages" 2>/dev/null) != "$packages" ]] || ! cmp -s {"$here","$guest"}/test.service; then
    make_root "$packages"
fi
cd "$guest"
tar -cf input.tar --transform 's|.*/||' -P "${debs[@]}" "$here"/{guest.sh,*.c} "$here"/../cmake.sh \
    "$here"/../../examples/scale/*.c
tar -rf input.tar -C "$here/../.." examples/lambda examples/scale
truncate -s %1M input.tar

echo "Booting it" >&2
timeout 1800 qemu-system-x86_64 -accel tcg -cpu Nehalem -machine q35 -m 1024 -nodefaults -nic none -display none \
    -smp 4,sockets=2,cores=1,threads=2 -no-reboot -serial file:console -serial file:results \
    -kernel vmlinuz -append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 panic=-1 systemd.unit=test.service' \
    -device nvme,id=disks,serial=disks \
    -drive if=none,id=root,format=raw,file=root.img,snapshot=on -device nvme-ns,drive=root,nsid=1 \
    -drive if=none,id=input,format=raw,file=input.tar -device nvme-ns,drive=input,nsid=2
tr -d '\r' <results
grep -qE '^[1-9][0-9]* passed, 0 failed' results
