"""A wsd client that uses only the socket, as docs/protocol.md describes it.

    protoc -I PREFIX/share/wsd --python_out=. wsd.proto
    PYTHONPATH=. python3 client.py SOCKET PREFIX/libexec/wsd/examples/words.so
"""

import fcntl
import itertools
import mmap
import os
import socket
import struct
import sys
from collections.abc import Iterator
from typing import Any

import wsd_pb2

Fields = dict[str, Any]


class Client:
    def __init__(self, path: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.socket.connect(path)
        self.stream = self.socket.makefile("rb")
        self.ids = itertools.count(1)  # For requests, jobs and names alike.
        self.replies: dict[int, Any] = {}
        self.call(hello={"min_version": 1, "max_version": 1, "name": "client.py"})

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        if len(data) < size:
            raise ConnectionResetError("the daemon closed the connection")
        return data

    def wait(self, wanted: int) -> Any:
        """The reply to a request, or a job's completion."""
        while wanted not in self.replies:
            (size,) = struct.unpack("<I", self.read(4))
            reply = wsd_pb2.Reply.FromString(self.read(size))
            self.replies[reply.id] = reply
        reply = self.replies.pop(wanted)
        if reply.status:
            raise OSError(abs(reply.status), reply.message)
        return reply

    def call(self, fd: int | None = None, **body: Fields) -> Any:
        fds = [] if fd is None else [fd]
        request = wsd_pb2.Request(id=next(self.ids), fd_count=len(fds), **body)
        frame = struct.pack("<I", request.ByteSize()) + request.SerializeToString()
        sent = socket.send_fds(self.socket, [frame], fds) if fds else 0
        self.socket.sendall(frame[sent:])
        return self.wait(request.id)

    def share(self, data: bytes) -> tuple[mmap.mmap, Fields]:
        """Shared memory that starts as `data`, and the range that names it."""
        with open(os.memfd_create("buffer", os.MFD_ALLOW_SEALING), "wb") as file:
            file.write(data)
            file.flush()
            fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
            reply = self.call(file.fileno(), add_buffer={"size": len(data)})
            return mmap.mmap(file.fileno(), 0), {"buffer": reply.buffer.id, "size": len(data)}

    def load(self, module: str) -> dict[str, int]:
        """The ids of the callbacks of an installed module, or of the one at a path."""
        if "/" in module:
            with open(module, "rb") as file:
                reply = self.call(file.fileno(), load_module={})
        else:
            reply = self.call(load_module={"installed": True, "name": module})
        return {callback.name: callback.id for callback in reply.module.callbacks}

    def submit(self, **job: Any) -> int:
        """Returns the job's id, which is also its name."""
        name = next(self.ids)
        self.call(submit={"jobs": [{"id": name, "name": name, **job}]})
        return name


def pack_records(items: list[bytes]) -> bytes:
    return b"".join(struct.pack("=Q", len(item)) + item + bytes(-len(item) % 8) for item in items)


def unpack_records(data: bytes) -> Iterator[bytes]:
    offset = 0
    while offset < len(data):
        (size,) = struct.unpack_from("=Q", data, offset)
        yield data[offset + 8:offset + 8 + size]
        offset += 8 + size + -size % 8


def sort_then_add(client: Client) -> None:
    """Two jobs, of which the second waits in the daemon for the first."""
    stock = client.load("stock")
    memory, numbers = client.share(struct.pack("=6q", 30, -4, 15, 9, 2, 6))
    sorting = client.submit(callback=stock["sort_i64"], ranges=[numbers])
    adding = client.submit(callback=stock["sum_i64"], end=3, ranges=[numbers], after=[sorting])
    (total,) = struct.unpack("=q", client.wait(adding).completion.result)
    client.wait(sorting)
    print("sorted:", *struct.unpack("=6q", memory[:]))
    print("the lowest three add up to", total)


def count_words(client: Client, module: str) -> None:
    """A foreach of one batch, with more output than its range holds."""
    stream = client.submit(callback=client.load(module)["count"])
    _, items = client.share(pack_records([b"to be or not to be", b"be quick"]))
    memory, output = client.share(bytes(48))
    batch = client.submit(stream=stream, begin=0, end=2, ranges=[items, output])
    used, spilled = struct.unpack("=2Q", client.wait(batch).completion.result)
    spill = b""
    while len(spill) < spilled:
        spill += client.call(read_spill={"name": batch, "offset": len(spill)}).spill.data
    client.call(finish={"name": stream})
    client.wait(stream)
    print("words:", *(f"{record[8:].decode()}={struct.unpack_from('=Q', record)[0]}"
                      for record in unpack_records(memory[:used] + spill)))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    connection = Client(sys.argv[1])
    sort_then_add(connection)
    count_words(connection, sys.argv[2])
