#!/usr/bin/env python3
"""Checks that the product's folders and modules depend on one another in one direction only.

A module is a header and the source of the same name. It depends on another if it includes that
one's header, names a function that it defines, or names a struct that its header defines. So a
forward declaration hides nothing. docs/architecture.md describes the layers.
"""
import graphlib
import re
import sys
from collections import Counter
from pathlib import Path

MAX_FILES = 30
TOPS = ["common", "proto", "daemon", "libclient", "wsctl", "wsrun"]

PROTO = ["proto/wire", "proto/module", "proto/shm"]
COMMON = ["common/base", *PROTO, "common/sched", "common/runtime", "common/loader"]
# In each of these stacks, a folder may use those before it, and all of COMMON.
STACKS = {
    "daemon": ["faults", "accounts", "loop", "modules", "share", "pool", "jobs", "workers",
               "monitor", "config", "clients", "lifecycle", "requests", ""],
    "libclient": ["connection", "memory", "local", "borrow", "handle", "jobs", "connect",
                  "closures"],
    "wsrun": ["base", "members", "openmp/teams", "openmp/tasks", "openmp", "objects", "adopt",
              "binding"],
}
MAY_USE: dict[str, list[str]] = {
    "common/base": [],
    "common/sched": ["common/base"],
    "common/runtime": ["common/base", "common/sched", "proto/module", "proto/shm"],
    "common/loader": ["common/base", "proto/wire"],
    "proto/module": ["common/base"],
    "proto/shm": ["common/base", "proto/module"],
    "proto/wire": ["common/base", "proto/shm"],
    "wsctl": ["common/base", "proto/wire"],
    "wsrun": ["common/base", "common/loader", "proto/wire"],
}
for top, stack in STACKS.items():
    folders = [f"{top}/{name}".rstrip("/") for name in stack]
    MAY_USE.update({folder: COMMON + folders[:i] for i, folder in enumerate(folders)})
MAY_USE["wsrun/members"] += [f"libclient/{name}" for name in STACKS["libclient"][:-1]]

# Each of these faults is added to a real file in turn, and must then be reported.
PLANTED = [
    ("common/runtime/loop.c", '#include "daemon/accounts/quota.h"', "may not use"),
    ("common/runtime/strand.c", '#include "common/runtime/fork.h"', "circle"),
    ("common/runtime/strand.c", "int fork_join();", "circle"),
    ("common/runtime/strand.h", "{\n    fork_join();\n}", "circle"),
    ("common/runtime/job.h", "struct pool_job;", "may not use"),
    ("common/runtime/loop.c", "#include <daemon/accounts/quota.h>", "may not use"),
    ("daemon/accounts/flow.h", "struct account;", "circle"),
    ("daemon/pool/pool.c", "extern int count;", "extern"),
    ("daemon/other/new.c", "", "has no place"),
]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def find_uses(files: dict[str, str]) -> dict[str, set[str]]:
    """Returns the modules that each module depends on."""
    owners: dict[tuple[str, str], str] = {}  # By the top folder and the name.
    code = {path: re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', "", text, flags=re.S)
            for path, text in files.items()}
    for path, text in code.items():
        if path.endswith("/interpose.c"):  # It defines functions of the C library.
            continue
        # A folder's internal.h defines the types that its public header keeps opaque.
        pattern = (r"^(?!static)\w[^;{}()=]*\b(\w+)\([^;{}]*\n\{" if path.endswith(".c") else
                   r"$^" if path.endswith("/internal.h") else r"^(struct \w+) \{")
        for name in re.findall(pattern, text, re.M):
            owners[path.split("/")[0], name] = path[:-2]

    uses: dict[str, set[str]] = {path[:-2]: set() for path in files}
    for path, text in code.items():
        included = set(re.findall(r'^#include ["<](.*)\.h[">]', files[path], re.M)) & uses.keys()
        own = set(re.findall(r"^(struct \w+) \{", text, re.M))
        own |= set(re.findall(r"^static [^;{}()=]*\b(\w+)\(", text, re.M))
        # A header may declare what several sources define, so only its indented lines count.
        calling = text if path.endswith(".c") else "".join(re.findall(r"^ .*\n", text, re.M))
        names = set(re.findall(r"struct \w+", text) + re.findall(r"(?<![.>\w])(\w+)\(", calling))
        tops = [path.split("/")[0], *TOPS]  # Two programs may each have a thing of the same name.
        named = {next((owners[top, name] for top in tops if (top, name) in owners), path[:-2])
                 for name in names - own}
        uses[path[:-2]] |= (included | named) - {path[:-2]}
    return uses


def check(files: dict[str, str]) -> list[str]:
    faults = [f"{path} has an extern variable" for path, text in files.items()
              if re.search(r"^extern (?!const |__thread )", text, re.M)]
    for folder, count in Counter(map(folder_of, files)).items():
        if folder not in MAY_USE:
            return [f"{folder} has no place in the layers of {Path(__file__).name}"]
        if count > MAX_FILES:
            faults.append(f"{folder} has {count} sources, over the limit of {MAX_FILES}")
    uses = find_uses(files)
    faults += [f"{module} may not use {used}" for module in uses for used in sorted(uses[module])
               if folder_of(used) not in [folder_of(module), *MAY_USE[folder_of(module)]]]
    for graph in (MAY_USE, {module: sorted(used) for module, used in uses.items()}):
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            faults.append("these use one another in a circle: " + " <- ".join(error.args[1]))
    return faults


def main() -> int:
    root = Path(__file__).resolve().parents[1]
    files = {str(path.relative_to(root)): path.read_text()
             for top in TOPS
             for path in sorted((root / top).rglob("*.[ch]")) if "include" not in path.parts[-3:]}
    faults = check(files) or [
        f"the check misses `{line}` in {path}" for path, line, words in PLANTED
        if words not in str(check({**files, path: f"{files.get(path, '')}\n{line}\n"}))]
    print("\n".join(faults) or f"layers: {len(files)} sources depend on one another one way")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
