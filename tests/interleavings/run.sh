#!/bin/sh
# Model-checks the lock-free protocols; see README.md. Name checks to run only those.
set -eu
: "${1:?usage: run.sh BUILD_FOLDER [CHECK...]}"
exec python3 -B -u "$(dirname "$0")/explore.py" "$@"
