#!/usr/bin/env python3
"""Runs GCC's own OpenMP tests under wsrun, on a pool of one seat and on a pool of two.

The tests are unpacked from Debian's gcc-12-source into the build folder. A test counts if it builds
and passes on the system's libgomp. Building is the slow part, so its results are kept.
"""
import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ARCHIVES = Path("/usr/src/gcc-12")
FOLDERS = ["libgomp.c", "libgomp.c-c++-common", "libgomp.c++", "libgomp.fortran"]
FORTRAN = [".f", ".F", ".f90", ".F90", ".f95", ".f03"]
COMPILERS = {".c": "gcc", ".C": "g++", **dict.fromkeys(FORTRAN, "gfortran")}
SECONDS = 120


class Test:
    """One source file, with what its `dg-` comments ask for."""

    def __init__(self, source, sources, programs):
        self.source, self.sources = source, sources
        self.name = str(source.relative_to(sources))
        self.program = programs / (self.name.replace("/", "_") + ".exe")
        self.text = source.read_text(errors="replace")

    def directives(self, name):
        return list(map(shlex.split, re.findall(rf"\{{ *dg-{name} +([^{{}}]*)", self.text)))

    def is_meant_to_run(self):
        return all(words[0] == "run" for words in self.directives("do"))

    def build(self):
        """Builds with the options that the test asks for, or else with plain ones."""
        asked = [option for words in self.directives("(?:additional-)?options")
                 for option in words[0].split() if not re.match("-fdump|-foffload|-m", option)]
        more = [self.source.parent / name for words in self.directives("additional-sources")
                for name in words[0].split()]
        for options in (asked, []):
            with tempfile.TemporaryDirectory() as folder:
                command = [COMPILERS[self.source.suffix], "-O2", "-fopenmp", "-foffload=disable",
                           "-w", f"-I{self.sources}", *options, self.source, *more,
                           "-o", self.program, "-lm"]
                if subprocess.run(command, cwd=folder, capture_output=True).returncode == 0:
                    return True
        return False

    def run(self, launcher):
        """Returns None if the test passes, and otherwise what went wrong."""
        variables = dict(re.findall(r'dg-set-target-env-var (\w+) "(.*?)"', self.text))
        clean = {name: value for name, value in os.environ.items()
                 if not re.match("G?OMP_|WSD_", name)}
        try:
            with tempfile.TemporaryDirectory() as folder:
                done = subprocess.run([*launcher, self.program], env=clean | variables, cwd=folder,
                                      capture_output=True, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return f"no end in {SECONDS} s"
        if bool(done.returncode) == ("dg-shouldfail" in self.text) and done.returncode >= 0:
            return None
        return f"status {done.returncode}: {done.stderr[-300:].decode(errors='replace')!r}"

    def counts(self):
        verdict = self.program.with_suffix(".verdict")
        if not verdict.exists():
            verdict.write_text("yes" if self.build() and self.run([]) is None else "no")
        return verdict.read_text() == "yes"


def find_tests(folder):
    sources, programs = folder / "sources", folder / "programs"
    if not programs.exists():
        sources.mkdir(parents=True, exist_ok=True)
        # The tests that call the compiler's entries directly need the header that declares those.
        subprocess.run(["tar", "-xf", next(ARCHIVES.glob("gcc-12*.tar.xz")), "-C", sources,
                        r"--transform=s,^[^/]*/libgomp/\(testsuite/\)\?,,", "--wildcards",
                        "*/libgomp/libgomp_g.h",
                        *(f"*/libgomp/testsuite/{name}" for name in FOLDERS)], check=True)
        (sources / "gstdint.h").write_text("#include <stdint.h>\n")
        programs.mkdir()
    tests = [Test(path, sources, programs) for path in sorted(sources.rglob("*"))
             if path.suffix in COMPILERS and path.is_file()]
    return [test for test in tests if test.is_meant_to_run()]


def run_on_pool(prefix, seats, tests):
    """Returns what went wrong with each test. They run one at a time, so each has every seat."""
    with tempfile.TemporaryDirectory(prefix="wsd-test-") as folder:
        socket = f"{folder}/socket"
        command = [prefix / "bin/wsd", "--config=/dev/null", f"--socket={socket}",
                   f"--workers={seats}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                if not any("listening" in line for line in daemon.stderr):
                    sys.exit("The daemon did not start.")
                return [test.run([prefix / "bin/wsrun", "--socket", socket]) for test in tests]
            finally:
                daemon.terminate()


def main():
    parser = argparse.ArgumentParser(prog="./run test-openmp", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth test")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the tests that match")
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    tests = [test for test in find_tests(build / "gcc-suite")[::arguments.every]
             if re.search(arguments.only, test.name)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        tests = [test for test, counts in zip(tests, threads.map(Test.counts, tests)) if counts]
    print(f"{len(tests)} tests build, and pass on the system's libgomp", flush=True)

    failed = 0
    for seats in (1, 2):
        results = zip(tests, run_on_pool(build / "prefix", seats, tests))
        faults = [f"  FAIL {test.name}: {fault}" for test, fault in results if fault]
        summary = f"seats: {seats}; {len(tests) - len(faults)} of {len(tests)} pass under wsrun"
        print(*faults, summary, sep="\n", flush=True)
        failed += len(faults)
    return bool(failed or not tests)


if __name__ == "__main__":
    sys.exit(main())
