"""The pools that run loops, each in the settings that may suit it."""

from dataclasses import replace

from measure import Pool

BOUND = (("OMP_PROC_BIND", "true"),)
PASSIVE = (("OMP_WAIT_POLICY", "passive"),)

WSD = Pool("wsd, module", "run_wsd")
OFFLOAD = Pool("wsd, WS_OFFLOAD", "run_wsd", "offload")
LOCAL = Pool("wsd, lambdas", "run_local")
OURS = (WSD, LOCAL)

SERIAL = Pool("one thread", "run_serial")
GOMP = Pool("libgomp", "run_gomp")
LLVM = Pool("LLVM OpenMP", "run_llvm")
TBB = Pool("oneTBB", "run_tbb", "auto")
PTHREADPOOL = Pool("pthreadpool", "run_pthreadpool", "1")
DEFAULTS = (GOMP, LLVM, TBB, PTHREADPOOL)

PEERS = (
    SERIAL,
    *DEFAULTS,
    Pool("libgomp, bound", "run_gomp", environment=BOUND),
    Pool("libgomp, dynamic", "run_gomp", "dynamic"),
    Pool("libgomp, passive", "run_gomp", environment=PASSIVE),
    Pool("libgomp, passive and bound", "run_gomp", environment=PASSIVE + BOUND),
    Pool("libgomp, passive and dynamic", "run_gomp", "dynamic", PASSIVE),
    Pool("LLVM OpenMP, bound", "run_llvm", environment=BOUND),
    Pool("LLVM OpenMP, dynamic", "run_llvm", "dynamic"),
    Pool("oneTBB, static", "run_tbb", "static"),
    Pool("oneTBB, affinity", "run_tbb", "affinity"),
    Pool("pthreadpool, 8 tiles", "run_pthreadpool", "8"),
)


def at_priority(pool: Pool, priority: str) -> Pool:
    return replace(pool, environment=(("WSD_PRIORITY", priority),))
