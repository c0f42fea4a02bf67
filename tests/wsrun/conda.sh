#!/bin/bash
# Usage: conda.sh BUILD
# Runs the suite "python" on conda-forge's numpy, once for each kind of BLAS.
set -euo pipefail

build=$1
if ! command -v micromamba >/dev/null; then
    echo "Skipped: micromamba is missing, so conda-forge's numpy cannot be installed."
    exit
fi

declare -A kinds=([pthreads]='libopenblas=*=*pthreads*' [openmp]='libopenblas=*=*openmp*' [mkl]='libblas=*=*mkl')
for kind in "${!kinds[@]}"; do
    folder=$build/conda/$kind
    [[ -x $folder/bin/python ]] || micromamba create --yes --quiet --prefix "$folder" --override-channels \
        --channel conda-forge python=3.12 numpy joblib threadpoolctl "${kinds[$kind]}" >/dev/null
    echo "== ${kinds[$kind]}"
    WSD_TEST_PYTHON=$folder/bin/python "$build/tests/run.sh" python
done
