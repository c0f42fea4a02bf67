# shellcheck shell=bash

# This machine's sources for Debian itself, so that a root made from them has the same libraries.
debian_sources() {
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u
}
