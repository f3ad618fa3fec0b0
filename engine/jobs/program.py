"""Programs: the jobs that an implementation plans, and the scratch that they use."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from primdnn.cdefs import ffi, lib
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE, Isa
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
        steps: Dims = desc._placement
        return steps

    def struct(self) -> tuple[Any, ...]:
        """C's `struct tensor`."""
        return (self.at, self.dtype.code, len(self.dims), self.dims, self.strides)


class Fault(NamedTuple):
    """C's `struct fault`."""

    code: int
    item: int
    value: float


class Program:
    """A list of jobs that run in order, each finishing before the next starts.

    An implementation's `plan` fills it in, reading its arguments from `tensors`. `threads`, the
    engine's count, may size items but never changes a sum's order. After `seal` it is immutable.
    """

    def __init__(self, isa: Isa, tensors: Mapping[str, Tensor], threads: int) -> None:
        self.isa = isa
        self.threads = threads
        self.tensors = dict(tensors)
        # Puts a fault that one of the jobs reports into words.
        self.describe_fault: Callable[[Fault], str] = str
        # Each job's kernel and item count.
        self.job_items: list[tuple[str, int]] = []
        self.isas_used: set[str] = set()
        self._slot_count = lib.SLOT_FIRST_ARGUMENT + len(tensors)
        self._bytes = {lib.SLOT_SHARED: 0, lib.SLOT_LOCAL: 0}
        self._jobs: list[tuple[Any, Any, int, int]] = []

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

    def add_job(
        self,
        kernel: str,
        params: Mapping[str, Any],
        *,
        items: int,
        cycles: float,
        isa: Isa | None = None,
    ) -> None:
        """Runs a kernel once for each item, in any order and on any thread.

        `params` gives the fields of the kernel's struct; the rest are zero. `cycles` is a rough
        time for the whole job on one thread, which keeps small jobs on the caller. `isa` is for
        a packing job, whose format may belong to another instruction set.
        """
        if items <= 0:
            return
        run, params_type, built_for = (isa or self.isa).kernels[kernel]
        try:
            if items >> 62:
                raise OverflowError(f"{items} items")
            struct = ffi.new(params_type, params)
        except OverflowError as error:
            raise UnimplementedError(f"a size is too large for its kernel: {error}") from None
        threads = max(1, int(min(items, cycles / CYCLES_PER_THREAD, lib.MAX_THREADS)))
        self._jobs.append((run, struct, items, threads))
        self.job_items.append((kernel, items))
        self.isas_used.add(built_for)

    def seal(self) -> None:
        """Builds `native`, the `struct program`, whose parts this object keeps alive."""
        self._native_jobs = ffi.new("struct job[]", self._jobs)
        sizes = (self._bytes[lib.SLOT_SHARED], self._bytes[lib.SLOT_LOCAL])
        self.native = ffi.new(
            "struct program *", (self._native_jobs, len(self._jobs), self._slot_count, *sizes)
        )

    def scratch_bytes(self, threads: int) -> int:
        """The scratch that a run on this many threads needs, at any alignment."""
        busiest = max([job[3] for job in self._jobs], default=1)
        total = self._bytes[lib.SLOT_SHARED] + min(threads, busiest) * self._bytes[lib.SLOT_LOCAL]
        return total and total + ALIGNMENT - 1

    @property
    def nbytes(self) -> int:
        """The size of the jobs' parameters."""
        return sum(ffi.sizeof(job[1][0]) for job in self._jobs)

    @property
    def isa_name(self) -> str:
        """The most capable instruction set among the kernels."""
        return next((name for name in reversed(AVAILABLE) if name in self.isas_used), self.isa.name)
