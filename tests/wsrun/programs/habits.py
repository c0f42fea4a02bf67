"""An ordinary user of numpy that knows nothing of wsd. It runs the one case that it is given."""

import ctypes
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import threadpoolctl


def check_answers(seed, size=300):
    """Sums of small whole numbers are exact, in whatever order they are added."""
    numbers = numpy.random.default_rng(seed)
    a, b = numbers.integers(-9, 9, (2, size, size))
    x = numbers.integers(-9, 9, size)
    product = a.astype(float) @ b.astype(float)
    assert (product @ x.astype(float) == a @ (b @ x)).all()
    matrix = a + 10.0 * size * numpy.eye(size)
    assert numpy.allclose(numpy.linalg.solve(matrix, matrix @ b), b, rtol=0, atol=1e-9)
    return seed


def answers():
    for seed in range(3):
        check_answers(seed)
    with threadpoolctl.threadpool_limits(5):
        check_answers(3)


def counts():
    """Libraries that the case does not use may be listed too."""
    return [library["num_threads"] for library in threadpoolctl.threadpool_info()
            if library["user_api"] == "blas"]


def limits():
    seen = [counts()]
    for limit in (1, 7, 2):
        with threadpoolctl.threadpool_limits(limit):
            check_answers(limit)
            seen.append(counts())
        seen.append(counts())
    print(seen)


def children():
    check_answers(0)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(check_answers, range(4)) == list(range(4))
        check_answers(0)


def joblib_workers():
    import joblib
    check_answers(0)
    for backend in ("loky", "threading"):
        jobs = (joblib.delayed(check_answers)(seed) for seed in range(4))
        assert joblib.Parallel(2, backend=backend)(jobs) == list(range(4))


def threads():
    """Each round's threads end, and the next round's take over the library's."""
    for _ in range(3):
        with ThreadPoolExecutor(3) as executor:
            assert list(executor.map(check_answers, range(9))) == list(range(9))
    check_answers(0)


def idle_thread():
    """The library's threads last worked for one that is idle when the process forks, and exits."""
    done = threading.Semaphore(0)

    def compute_and_rest():
        check_answers(0)
        done.release()
        time.sleep(1000)

    for forks in (True, False):
        threading.Thread(target=compute_and_rest, daemon=True).start()
        done.acquire()
        time.sleep(0.2)
        if forks and os.fork() == 0:
            os._exit(0)


def interrupt():
    """The signal comes while the main thread is computing."""
    check_answers(0)
    matrix = numpy.ones((200, 200))
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), 2)).start()
        while True:
            matrix @ matrix
    except KeyboardInterrupt:
        check_answers(1)


def only_import():
    """Prints the microseconds of CPU time that the library's threads have used."""
    time.sleep(0.2)
    print(round(1e6 * (time.process_time() - time.thread_time())))


def openblas_count():
    return ctypes.c_int.in_dll(ctypes.CDLL("libopenblas.so.0"), "blas_cpu_number")


def pinned_for_a_while():
    """Prints OpenBLAS's own count of threads, after a fork with the main thread on one CPU."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    if os.fork() == 0:
        os._exit(0)
    os.sched_setaffinity(0, cpus)
    print(openblas_count().value)


def busy():
    """Computes until there is a file named "stop", and prints OpenBLAS's own count of threads."""
    count, last = openblas_count(), 0
    usual = counts()
    while not os.path.exists("stop"):
        check_answers(0)
        if last != count.value:
            last = count.value
            print(last, flush=True)
            assert counts() == usual
        while os.path.exists("rest"):
            time.sleep(1000)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
