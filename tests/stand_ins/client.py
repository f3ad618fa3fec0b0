"""Sends the library's runs to driver.c, in place of its own C call."""

import struct
import subprocess
import threading
import time
from bisect import bisect_right
from types import SimpleNamespace

from primdnn.cdefs import ffi, lib
from primdnn.engine.jobs import isa
from primdnn.engine.jobs.program import Program
from primdnn.engine.runtime.runner import Runner


def numbers(*values):
    return struct.pack(f"{len(values)}q", *values)


def bytes_at(address, count):
    return ffi.buffer(ffi.cast("char *", address), count)


def merged(spans):
    """Buffers that overlap must stay one piece of memory."""
    regions = []
    for start, end in sorted(spans):
        if regions and start < regions[-1][1]:
            regions[-1][1] = max(regions[-1][1], end)
        else:
            regions.append([start, end])
    return regions


class Driver:
    """The driver's process. It is linked at a fixed address, so its kernels outlive a restart."""

    def __init__(self, command):
        self._command, self._lock = command, threading.Lock()
        self._start()

    def _start(self):
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._listing = []
        while (line := self._process.stdout.readline().decode().strip()) != "end":
            assert line, f"{self._command} did not start"
            self._listing.append(line.split(","))

    def close(self):
        self._process.communicate()

    def as_library(self):
        """What `engine.isa` reads of the C library."""
        tables, alive, present = [], [], set()

        def new(ctype, value):
            alive.append(ffi.new(ctype, value))
            return alive[-1]

        for kind, *fields in self._listing:
            texts = [new("char[]", field.encode()) for field in fields]
            if kind == "kernel":
                tables[-1][-1].append((*texts[:2], ffi.cast("kernel_fn *", int(fields[2]))))
                continue
            tables.append((*texts[:3], [int(field) for field in fields[4:]], []))
            if int(fields[3]):
                present.add(fields[1].encode())
        pointers = [
            new("struct kernel_table *", (*head, new("struct kernel[]", [*kernels, ()])))
            for *head, kernels in tables
        ]
        return SimpleNamespace(
            primdnn_tables=lambda: [*pointers, None],
            primdnn_cpu_has=present.__contains__,
            alive=alive,
        )

    def run(self, program, slots, threads, flush_denormals):
        """Returns the bytes of the runner, which holds any fault."""
        arguments = list(zip(slots[lib.SLOT_FIRST_ARGUMENT :], program.arguments, strict=True))
        spans = [(at - desc.origin, at - desc.origin + desc.nbytes) for at, desc in arguments]
        regions = merged(spans)
        buffers = [bytes_at(start, end - start) for start, end in regions]
        request = [numbers(threads, flush_denormals), ffi.buffer(program.native)]
        request.append(ffi.buffer(program._native_jobs))
        tables = {int(ffi.cast("uintptr_t", table)): table for table in program.tables}
        for job in program.jobs:
            params = ffi.buffer(job.params)[:]
            words = enumerate(struct.unpack_from(f"{len(params) // 8}Q", params))
            pointers = [
                (index, ffi.buffer(tables[word])) for index, word in words if word in tables
            ]
            request += [numbers(len(params)), params, numbers(len(pointers))]
            for index, table in pointers:
                request += [numbers(8 * index, len(table)), table]
        request.append(numbers(len(regions)))
        for (start, end), buffer in zip(regions, buffers, strict=True):
            request += [numbers(start, end - start), buffer]
        starts = [start for start, _ in regions]
        for (at, _), (start, _) in zip(arguments, spans, strict=True):
            region = bisect_right(starts, start) - 1
            request.append(numbers(region, at - starts[region]))

        with self._lock:
            self._process.stdin.write(b"".join(request))
            self._process.stdin.flush()
            fault = self._process.stdout.read(ffi.sizeof("struct runner"))
            if not fault:
                self.close()
                status = self._process.returncode
                self._start()
                raise AssertionError(
                    f"the driver ended with {status} in {[job.name for job in program.jobs]}"
                )
            for buffer in buffers:
                # An input may be read-only.
                if (after := self._process.stdout.read(len(buffer))) != buffer[:]:
                    buffer[:] = after
        return fault


def redirect(driver):
    """From now on, engines plan for the driver's instruction sets, and streams run on it."""
    isa.lib = driver.as_library()
    isa.AVAILABLE.clear()
    isa.AVAILABLE.update(isa._load())
    construct = Program.__init__

    def remember_arguments(program, instruction_set, args, threads):
        construct(program, instruction_set, args, threads)
        program.arguments = list(args.values())

    def run_one(runner, operation, slots):
        native = runner._native
        threads = min(native.threads, operation.program.threads)
        fault = driver.run(operation.program, slots, threads, native.flush_denormals)
        after = ffi.from_buffer("struct runner *", fault)
        native.fault, native.faulty_job = after.fault, after.faulty_job
        if native.fault.code:
            raise runner._fault(operation)

    def run(runner, schedule, bases, seconds=None, first=0):
        for index, operation in enumerate(schedule.operations[first:], first):
            places = schedule.native[index].slots[0 : operation.program.native.slot_count]
            start = time.perf_counter()
            runner._native.faulty_step = index
            run_one(runner, operation, [bases[place.base] + place.offset for place in places])
            if seconds:
                seconds[index] = time.perf_counter() - start

    Program.__init__, Runner.run_one, Runner.run = remember_arguments, run_one, run
