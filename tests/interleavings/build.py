"""Builds the checks from a copy of the real source, with or without a mutation."""
import shutil
import subprocess
from pathlib import Path

from source import Edit, find_function

HERE = Path("tests/interleavings")
ROOT = Path(__file__).resolve().parents[2]

DEQUE = ["common/sched/deque.c", f"{HERE}/model/kernel.c", f"{HERE}/model/pthread.c"]
SCHEDULER = DEQUE + [
    f"common/sched/{name}.c" for name in ("seating", "setup", "sleep", "task_queue", "worker")]
HOSTED = SCHEDULER + ["tests/support/small_host.c"]
RUNTIME = HOSTED + sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("common/runtime/*.c"))
POOL = SCHEDULER + [
    *(f"daemon/{name}.c" for name in ("accounts/account", "jobs/ring", "pool/pool", "share/shares",
                                      "pool/pool_status", "share/watch", "workers/dispatch",
                                      "workers/lending", "workers/seat_limit",
                                      "workers/worker_state")),
    "libclient/connection/ring.c", f"{HERE}/checks/rig.c", f"{HERE}/checks/stand_ins.c"]
DRAINING = POOL + ["daemon/clients/client.c", "daemon/clients/drain.c"]
BORROWING = DRAINING + [
    *(f"libclient/borrow/{name}.c" for name in ("borrower", "loans", "stand_in")),
    f"{HERE}/checks/borrowing.c"]
SOURCES = {"deque": DEQUE, "sleep": SCHEDULER, "handover": HOSTED, "evict": HOSTED,
           "resize": HOSTED, "fork": RUNTIME, "wake": POOL, "offer": POOL, "overtake": POOL,
           "drain": DRAINING, "loan": BORROWING, "recall": BORROWING}

# Reached only by refusals and time-outs, which no check has. A call would crash.
UNREACHED = ["error_format", "error_prefix", "text_printable",
             "names_record_refusal", "meter_charge_time", "connection_check"]

# So that deques grow and rings wrap within a few steps, and an execution clears little memory.
SHRINKS = [
    Edit("common/sched/deque.c", "", "FIRST_CAPACITY 64", "FIRST_CAPACITY 2"),
    Edit("common/sched/scheduler.h", "", "SCHEDULER_MAX_SEATS 4096", "SCHEDULER_MAX_SEATS 64"),
    Edit("common/sched/scheduler.h", "", "SCHEDULER_MAX_SPARES 4096", "SCHEDULER_MAX_SPARES 2"),
    Edit("common/runtime/fork.c", "", "JOIN_SPIN_NS (50 * MICROSECOND)", "JOIN_SPIN_NS 3"),
    Edit("common/sched/scheduler.h", "", "MAX_CPUS 8192", "MAX_CPUS 1024"),
    Edit("daemon/workers/lending.c", "", "LEAST_LOAN_NS (2 * MILLISECOND)", "LEAST_LOAN_NS 20"),
    Edit("daemon/workers/lending.c", "", "RETURN_NS (2 * MILLISECOND)", "RETURN_NS 10"),
    Edit("libclient/borrow/borrower.h", "", "SPIN_WITHOUT_DAEMON_NS (200 * MICROSECOND)",
         "SPIN_WITHOUT_DAEMON_NS 2"),
    Edit("proto/shm/loan.h", "", "MAX_SEATS 4096", "MAX_SEATS 64"),
    Edit("proto/shm/layout.h", "", "CHANNEL_SLOTS 1024", "CHANNEL_SLOTS 2"),
    Edit("proto/shm/layout.h", "", "seat_of_cpu[8192]", "seat_of_cpu[2]"),
]

CFLAGS = ["-std=gnu11", "-O1", "-g1", "-fno-inline", "-ffunction-sections", "-fdata-sections",
          "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-Werror=implicit-function-declaration",
          "-I.", "-Iproto/include", "-Ilibclient/include", "-include", f"{HERE}/model/redirect.h"]
INSTRUMENT = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]
# Relacy has no public way to give an atomic a first value that every thread sees.
CXXFLAGS = ["-std=c++17", "-O1", "-w", "-I.", "-U_FORTIFY_SOURCE", "-fno-access-control"]
LDFLAGS = ["-no-pie", "-Wl,--gc-sections", *(f"-Wl,--defsym={name}=0" for name in UNREACHED),
           *(["-fuse-ld=gold"] if shutil.which("ld.gold") else [])]  # Three times as fast.


class Build:
    def __init__(self, folder: Path) -> None:
        self.tree = folder.resolve() / "interleavings-tree"
        shutil.rmtree(self.tree, ignore_errors=True)
        for part in ("common", "daemon", "libclient", "proto", "tests/support", str(HERE)):
            for path in (ROOT / part).rglob("*.[ch]*"):
                if path.suffix in (".c", ".h", ".cpp"):
                    copy = self.tree / path.relative_to(ROOT)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_text(path.read_text())
        shutil.copy(self.tree / HERE / "model/protobuf.h", self.tree / "proto/wsd.pb-c.h")
        for edit in SHRINKS:
            self.edit(edit)
        # The rest of this file needs protobuf.
        client = self.tree / "daemon/clients/client.c"
        client.write_text('#include "daemon/clients/client.h"\n'
                          + find_function(client.read_text(), "client_is_idle")[0])

        self.compiled: set[str] = set()
        # As one unit, because Relacy's headers define operator new.
        self.gxx(*CXXFLAGS, "-include", f"{HERE}/model/memory.cpp",
                 "-c", f"{HERE}/model/threads.cpp", "-o", "model.o")

    def gxx(self, *arguments: str) -> None:
        subprocess.run(["g++", *arguments], cwd=self.tree, check=True)

    def edit(self, edit: Edit) -> str:
        """Returns what the file held before."""
        path = self.tree / edit.path
        before = path.read_text()
        path.write_text(edit.apply(before))
        return before

    def compile(self, source: str, output: str) -> str:
        flags = CFLAGS if source.endswith("kernel.c") else CFLAGS + INSTRUMENT
        self.gxx("-xc", *flags, "-MMD", "-c", source, "-o", output)
        return output

    def object_of(self, source: str, changed: str) -> str:
        if source not in self.compiled:
            self.compiled.add(source)
            self.compile(source, f"{source}.o")
        if changed in (self.tree / f"{source}.d").read_text().split():
            return self.compile(source, f"{source}.mutant.o")
        return f"{source}.o"

    def link(self, check: str, program: str, changed: str = "") -> Path:
        sources = SOURCES[check] + [f"{HERE}/checks/{check}.c"]
        objects = [self.object_of(source, changed) for source in sources]
        self.gxx(*LDFLAGS, "model.o", *objects, "-o", program)
        return self.tree / program

    def original(self, check: str) -> Path:
        return self.link(check, check)

    def mutant(self, check: str, edit: Edit) -> Path:
        """Only after original(), whose objects it shares."""
        before = self.edit(edit)
        try:
            return self.link(check, "mutant", edit.path)
        finally:
            (self.tree / edit.path).write_text(before)
