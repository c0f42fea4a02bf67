"""Counts the primes below a number with libwsclient, through ctypes. Ctrl-C ends the loop.

    cc -O2 -shared -fPIC $(pkg-config --cflags wsclient) primes.c -o primes.so
    python3 primes.py ./primes.so 1000000000
"""

import ctypes
import os
import sys
from ctypes import byref, c_int64, c_uint64, c_void_p

WS_INTERRUPTIBLE = 0x20


class Job(ctypes.Structure):
    """ws_job, up to the last field that is needed here. The library takes the rest as zeros."""
    _fields_ = [
        ("struct_size", c_uint64), ("callback", c_uint64),
        ("begin", c_int64), ("end", c_int64), ("min_grain", c_int64), ("max_prefetch", c_uint64),
        ("ranges", c_void_p), ("range_count", c_uint64),
        ("args", c_void_p), ("args_size", c_uint64),
        ("result", c_void_p), ("result_size", c_uint64),
        ("after", c_void_p), ("after_count", c_uint64),
        ("sink", c_void_p), ("sink_state", c_void_p),
        ("priority", c_int64), ("max_workers", c_uint64), ("timeout_ms", c_int64),
        ("flags", c_uint64),
    ]


library = ctypes.CDLL("libwsclient.so.1")
library.ws_last_error.restype = ctypes.c_char_p


def check(status: int) -> None:
    if status:
        raise OSError(abs(status), library.ws_last_error().decode(errors="replace"))


def count_primes(client: c_void_p, callback: int, end: int) -> int:
    """Python runs a signal's handler only once the call has returned, so the job needs the flag."""
    count = c_int64()
    job = Job(struct_size=ctypes.sizeof(Job), callback=callback, end=end, flags=WS_INTERRUPTIBLE,
              result=ctypes.addressof(count), result_size=ctypes.sizeof(count))
    check(library.ws_parallel_for(client, byref(job)))
    return count.value


def main(module: str, end: int) -> None:
    client, callback = c_void_p(), c_uint64()
    check(library.ws_connect(None, byref(client)))
    check(library.ws_resolve(client, os.fsencode(module), b"count_primes", byref(callback)))
    try:
        print(count_primes(client, callback.value, end))
    except KeyboardInterrupt:
        print("Interrupted. The primes below 1000 are", count_primes(client, callback.value, 1000))
    library.ws_disconnect(client)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdecimal() or int(sys.argv[2]) >= 2**63:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]))
