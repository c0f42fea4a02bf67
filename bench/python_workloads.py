"""Runs the one numerical workload that it is given the name of, and prints its answer as a number.

The answers are sums that are well conditioned, so that the order of additions hardly changes them.
"""

import ctypes
import importlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any


def set_up_libraries() -> None:
    """Call this once they are loaded. OpenBLAS and MKL would cap a count from the environment."""
    if "TEAM" in os.environ:
        import threadpoolctl
        threadpoolctl.threadpool_limits(int(os.environ["TEAM"]))
    if "BLAS_CALLBACK" in os.environ:
        ctypes.CDLL("libopenblas.so.0").openblas_set_threads_callback_function(
            ctypes.CDLL(os.environ["BLAS_CALLBACK"]).run_blas_jobs)


def random_matrix(rows: int, columns: int) -> Any:
    import numpy
    return numpy.random.default_rng(1).normal(size=(rows, columns))


def products() -> float:
    """A few large matrix products, and many small ones."""
    large, small = random_matrix(1800, 1800), random_matrix(160, 160)
    set_up_libraries()
    other, total = large.T.copy(), 0.0
    for _ in range(3):
        total += (large @ other).trace()
    other = small.T.copy()
    for _ in range(3000):
        total += (small @ other).trace()
    return total


def solves() -> float:
    """LU by scipy and by numpy, with a product between."""
    import numpy
    import scipy.linalg
    set_up_libraries()
    total = 0.0
    for size, repeats in ((2200, 2), (400, 80)):
        matrix = random_matrix(size, size) + size * numpy.eye(size)
        right = random_matrix(size, 20)
        for _ in range(repeats):
            answer = scipy.linalg.lu_solve(scipy.linalg.lu_factor(matrix), right)
            total += abs(numpy.linalg.solve(matrix, matrix @ answer)).sum()
    return total


def spectra() -> float:
    """Eigenvalues and singular values, which make thousands of short calls."""
    import numpy
    import scipy.linalg
    set_up_libraries()
    matrix = random_matrix(900, 900)
    return float(sum(abs(numpy.linalg.eigh(matrix + matrix.T)[0]).sum() +
                     scipy.linalg.svd(matrix)[1].sum() for _ in range(2)))


def training(steps: int = 40) -> float:
    """A small convolutional network, in PyTorch."""
    import torch
    from torch import nn
    set_up_libraries()
    torch.manual_seed(1)
    model = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 64, 3),
                          nn.ReLU(), nn.Flatten(), nn.Linear(64 * 13 * 13, 256), nn.ReLU(),
                          nn.Linear(256, 10))
    pictures, labels = torch.randn(64, 3, 32, 32), torch.randint(10, (64,))
    for _ in range(steps):
        loss = nn.functional.cross_entropy(model(pictures), labels)
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.001 * parameter.grad
    return float(loss.detach())


def idle() -> float:
    """Returns the CPU time of the whole process, in seconds."""
    importlib.import_module("numpy")
    time.sleep(1)
    return time.process_time()


WORKLOADS: dict[str, Callable[[], float]] = {
    "products": products, "solves": solves, "spectra": spectra, "training": training,
    "idle": idle, "short training": lambda: training(10)}

if __name__ == "__main__":
    print(repr(float(WORKLOADS[sys.argv[1]]())))
