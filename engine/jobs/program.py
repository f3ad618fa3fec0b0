"""Programs: the jobs that an implementation plans, and the scratch that they use."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from primdnn.cdefs import ffi, lib
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE, Isa, Kernel
from primdnn.engine.tensor.data_type import U8, DataType
from primdnn.engine.tensor.layout import Dims, round_up
from primdnn.engine.tensor.memory import ALIGNMENT, MAX_BYTES
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense

# A thread is worth waking for about this many cycles of work.
CYCLES_PER_THREAD = 6000


class Ref(NamedTuple):
    """C's `struct ref`: a place in an argument or in scratch."""

    slot: int
    offset: int = 0

    def plus(self, nbytes: int) -> "Ref":
        """The place this many bytes further on."""
        return Ref(self.slot, self.offset + nbytes) if nbytes else self


ABSENT = Ref(lib.SLOT_NONE)


class Tensor(NamedTuple):
    """A tensor as jobs see it. `at` is element zero."""

    at: Ref
    desc: MemoryDesc

    @property
    def dims(self) -> Dims:
        """The logical dims."""
        return self.desc.dims

    @property
    def dtype(self) -> DataType:
        """The element type."""
        return self.desc.dtype

    @property
    def strides(self) -> Dims:
        """The strides of a plain layout, with 0 wherever the stride means nothing."""
        desc = self.desc
        assert desc.strides is not None, "the implementation must ask for a plain layout"
        steps: Dims = desc.placement
        return steps

    def struct(self) -> tuple[Any, ...]:
        """C's `struct tensor`."""
        return (self.at, self.dtype.code, len(self.dims), self.dims, self.strides)


class Fault(NamedTuple):
    """C's `struct fault`."""

    code: int
    item: int
    value: float


class Job(NamedTuple):
    """A kernel that runs once for each item. `threads` is the most that it can keep busy."""

    name: str
    kernel: Kernel
    params: Any
    items: int
    threads: int
    describe_fault: Callable[[Fault], str]
    rounds: int


class Includable(Protocol):
    """A primitive whose implementation is chosen: a `Selection`, or a `Candidate`."""

    def plan(self, program: "Program") -> None:
        """Adds its jobs, on the arguments in `program.tensors`."""


class Program:
    """A list of jobs that run in order, each finishing before the next starts.

    An implementation's `plan` fills it in, reading its arguments from `tensors`. `threads`, the
    engine's count, may size items but never changes a sum's order. After `seal` it is immutable.
    """

    def __init__(self, isa: Isa, args: Mapping[str, MemoryDesc], threads: int) -> None:
        self._slot_count = lib.SLOT_FIRST_ARGUMENT + len(args)
        if self._slot_count > lib.MAX_SLOTS:
            raise UnimplementedError(f"needs fewer than {lib.MAX_SLOTS} arguments")
        self.isa = isa
        self.threads = threads
        self.tensors: Mapping[str, Tensor] = {
            name: Tensor(Ref(slot), desc)
            for slot, (name, desc) in enumerate(args.items(), lib.SLOT_FIRST_ARGUMENT)
        }
        self.jobs: list[Job] = []
        # The arrays that the jobs' parameters point to.
        self.tables: list[Any] = []
        self._bytes = {lib.SLOT_SHARED: 0, lib.SLOT_LOCAL: 0}

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> "Program":
        """This program under other arguments. Jobs and scratch added to either belong to both."""
        view = Program.__new__(Program)
        vars(view).update(vars(self), tensors=tensors)
        return view

    def include(self, selection: Includable, tensors: Mapping[str, Tensor]) -> None:
        """Plans another primitive inside this one. Its arguments may have any layout."""
        selection.plan(self.with_tensors(tensors))

    def ref(self, name: str) -> Ref:
        """Where an argument is, or `ABSENT` if the problem has none of that name."""
        return self.tensors[name].at if name in self.tensors else ABSENT

    def book(self, name: str, count: int, dtype: DataType = U8, *, per_thread: bool = False) -> Ref:
        """Aligned scratch, which holds anything at the start of a run.

        Per-thread scratch keeps nothing from one item to the next.
        """
        slot = lib.SLOT_LOCAL if per_thread else lib.SLOT_SHARED
        offset = self._bytes[slot]
        end = self._bytes[slot] = offset + round_up(count * dtype.size, ALIGNMENT)
        if end > MAX_BYTES:
            raise UnimplementedError(f"needs more than {MAX_BYTES} bytes of scratch for {name}")
        return Ref(slot, offset)

    def book_tensor(self, name: str, desc: MemoryDesc) -> Tensor:
        """A tensor in shared scratch."""
        return Tensor(self.book(name, desc.nbytes).plus(desc.origin), desc)

    def book_dense(self, name: str, dims: Dims, dtype: DataType) -> Tensor:
        """A row-major tensor in shared scratch."""
        return self.book_tensor(name, dense(dims, dtype))

    def table(self, ctype: str, rows: Sequence[Any]) -> Any:
        """A constant array, such as of `struct stage`, for a pointer in a job's parameters."""
        self.tables.append(_new(f"{ctype}[]", rows))
        return self.tables[-1]

    def add_job(
        self,
        kernel: str,
        params: Mapping[str, Any],
        *,
        items: int,
        cycles: float,
        rounds: int = 1,
        isa: Isa | None = None,
        describe_fault: Callable[[Fault], str] = str,
    ) -> None:
        """Runs a kernel once for each item, in any order and on any thread.

        `params` gives the fields of the kernel's struct; the rest are zero. `cycles` is a rough
        time for the whole job on one thread, which keeps small jobs on the caller. `isa` is for
        a packing job, whose format may belong to another instruction set. `describe_fault` puts
        a fault that the job reports into words.

        With `rounds`, the job runs that many times in turn, and round r has the items from
        `r * items` on. `cycles` is then for one round.
        """
        if items <= 0 or rounds <= 0:
            return
        if (items * rounds) >> 62:
            raise UnimplementedError(f"a size is too large for its kernel: {items * rounds} items")
        found = (isa or self.isa).kernels[kernel]
        threads = max(1, int(min(items, cycles / CYCLES_PER_THREAD, lib.MAX_THREADS)))
        struct = _new(found.params_type, params)
        self.jobs.append(Job(kernel, found, struct, items, threads, describe_fault, rounds))

    def seal(self) -> None:
        """Builds `native`, the `struct program`, whose parts this object keeps alive."""
        jobs = [
            (job.kernel.run, job.params, job.items, job.rounds, job.threads) for job in self.jobs
        ]
        self._native_jobs = ffi.new("struct job[]", jobs)
        sizes = (self._bytes[lib.SLOT_SHARED], self._bytes[lib.SLOT_LOCAL])
        self.native = ffi.new(
            "struct program *", (self._native_jobs, len(jobs), self._slot_count, *sizes)
        )

    @property
    def scratch_bytes(self) -> int:
        """The scratch that a run needs, at any alignment."""
        busy = min(self.threads, max([job.threads for job in self.jobs], default=1))
        total = self._bytes[lib.SLOT_SHARED] + busy * self._bytes[lib.SLOT_LOCAL]
        return total and total + ALIGNMENT - 1

    @property
    def nbytes(self) -> int:
        """The size of the jobs' parameters."""
        return sum(map(ffi.sizeof, [*self.tables, *(job.params[0] for job in self.jobs)]))

    @property
    def isa_name(self) -> str:
        """The most capable instruction set among the kernels."""
        used = {job.kernel.isa for job in self.jobs}
        return next((name for name in reversed(AVAILABLE) if name in used), self.isa.name)


def _new(ctype: str, fields: object) -> Any:
    try:
        return ffi.new(ctype, fields)
    except OverflowError as error:
        raise UnimplementedError(f"a size is too large for its kernel: {error}") from None
