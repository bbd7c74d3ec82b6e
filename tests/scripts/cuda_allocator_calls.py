"""Runs lists of calls on torch's caching allocator, each list in a process of its own.

The argument is a JSON file of jobs by name. A job has `settings`, `calls`, and perhaps `room`, the
bytes of the device that are left to the allocator. A call is one of
    ["alloc", block, bytes, stream, private pool or 0], ["free", block], ["empty"], ["record"]
NAME.json gets the address (0 if there is none), allocated bytes and reserved bytes after each call,
and NAME.pickle the snapshot, whose history begins at "record"."""

import ctypes
import json
import multiprocessing
import sys
from pathlib import Path

import torch


def leave_only(room):
    free, _ = torch.cuda.mem_get_info()
    taken = ctypes.c_void_p()
    if free > room:
        assert not ctypes.CDLL(None).cudaMalloc(ctypes.byref(taken), ctypes.c_size_t(free - room))


def allocate(size, stream, pool):
    if pool:
        torch._C._cuda_beginAllocateToPool(0, (pool, 0))
    try:
        return torch._C._cuda_cudaCachingAllocator_raw_alloc(size, stream.cuda_stream)
    except torch.OutOfMemoryError:
        return 0
    finally:
        if pool:
            torch._C._cuda_endAllocateToPool(0, (pool, 0))


def run_calls(name, settings, calls, room=None):
    torch._C._accelerator_setAllocatorSettings(settings)
    streams = [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
    if room:
        leave_only(room)
    addresses, states = {}, []
    for verb, *operands in calls:
        address = 0
        if verb == "alloc":
            block, size, stream, pool = operands
            address = addresses[block] = allocate(size, streams[stream], pool)
        elif verb == "free":
            torch.cuda.caching_allocator_delete(addresses.pop(operands[0]))
        elif verb == "empty":
            torch.cuda.empty_cache()
        else:
            torch.cuda.memory._record_memory_history(context=None)
        stats = torch._C._cuda_memoryStats(0)
        counts = [stats[key]["all"]["current"] for key in ("allocated_bytes", "reserved_bytes")]
        states.append([address, *counts])
    Path(f"{name}.json").write_text(json.dumps(states))
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")


for name, job in json.loads(Path(sys.argv[1]).read_text()).items():
    process = multiprocessing.get_context("fork").Process(target=run_calls, args=[name], kwargs=job)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{name} failed")
