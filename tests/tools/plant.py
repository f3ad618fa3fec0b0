"""Plants faults in a copy of the tree, one at a time, and checks that the tests catch each.

`python -m tests.tools.plant [NAME...]`. Only the generic instruction set is built.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

COPY = Path("build/planted").resolve()
# Name: the file, its text, the faulty text, and a `-k` expression for the tests that should fail.
FAULTS = {
    "softmax drops a block's last term": (
        "cdefs/kernels/rowwise/softmax.c",
        "end = min64(first + SUM_BLOCK, length)",
        "end = min64(first + SUM_BLOCK - 1, length)",
        "softmax",
    ),
    "softmax's maximum starts at 0": (
        "cdefs/kernels/rowwise/softmax.c",
        "largest[v] = vf32_splat(-FLT_MAX)",
        "largest[v] = vf32_splat(0)",
        "softmax",
    ),
    "variance is not centred": (
        "cdefs/kernels/rowwise/moments.h",
        "* 1.25 <=",
        "* 0.99 <=",
        "norm",
    ),
    "byte averages round ties down": (
        "cdefs/kernels/pooling/bytes.c",
        "rest + rest + (quotient & 1)",
        "rest + rest",
        "pooling",
    ),
    "a run of windows is one too long": (
        "cdefs/kernels/pooling/runs.h",
        "room = input_end(w) - 1 -",
        "room = input_end(w) -",
        "pooling",
    ),
    "an offset has 32 bits": (
        "cdefs/kernels/pooling/runs.h",
        "run->offsets[t] = z * steps[0] + y * steps[1] + x * steps[2];",
        "run->offsets[t] = (int32_t)(z * steps[0] + y * steps[1] + x * steps[2]);",
        "pooling",
    ),
    "a box's corner rounds to even": (
        "cdefs/kernels/spatial/roi_bins.h",
        "t = round(",
        "t = rint(",
        "roi",
    ),
    "a batch index may equal the batch": (
        "cdefs/reference/roi.c",
        "< (double)p->src.dims[0]",
        "<= (double)p->src.dims[0]",
        "roi",
    ),
    "a causal query sees one more key": (
        "cdefs/kernels/attention/head.h",
        "min64(query + h->ahead, h->keys)",
        "min64(query + h->ahead + 1, h->keys)",
        "attention",
    ),
    "a reduction reads past its row": (
        "cdefs/kernels/rowwise/reduction.h",
        "min64(p->chunk, p->length - start)",
        "p->chunk",
        "reduction",
    ),
    "quantizing multiplies by the inverse": (
        "cdefs/kernels/copy/convert.c",
        "x /= k.dst_scale",
        "x *= 1 / k.dst_scale",
        "quantizing",
    ),
    "a weights zero point is never per column": (
        "cdefs/kernels/product/zero_points.h",
        "if (o->epilogue.operands[o->weights_zero_point].col_stride)",
        "if (0)",
        "int8",
    ),
    "a zero point's lowest code is refused": (
        "cdefs/kernels/product/words.c",
        "code < p->low",
        "code <= p->low",
        "zero_point",
    ),
    "workers keep their float mode": (
        "cdefs/runtime/pool.c",
        "swap_float_mode(pool.float_mode);",
        "",
        "test_stream",
    ),
    "a child keeps its parent's workers": (
        "cdefs/runtime/pool.c",
        "pool.started = 0;",
        "",
        "test_processes",
    ),
    "scratch has no room to be aligned": (
        "engine/jobs/program.py",
        "total + ALIGNMENT - 1",
        "total",
        "test_execute",
    ),
    "overlap by one byte is missed": (
        "engine/runtime/binding.py",
        "if low < addresses[i]",
        "if low + 1 < addresses[i]",
        "test_execute",
    ),
    "a sum post-op loses a converted dst": (
        "engine/dispatch/adapter.py",
        "not in problem.outputs or (name == problem.result and problem.has_sum)",
        "not in problem.outputs",
        "post_ops",
    ),
    "ceil mode keeps a window past the input": (
        "primitives/common/window.py",
        ">= size + before",
        "> size + before",
        "pooling",
    ),
    "an integer sum may overflow": (
        "primitives/common/product/problem.py",
        "self.has_source_zero_point or self.args[self.source].dtype is U8",
        "self.args[self.source].dtype is U8",
        "integer or test_limits",
    ),
}


def call(*arguments):
    settings = {"PRIMDNN_ISAS": "generic", "PRIMDNN_WERROR": "", "PYTHONPATH": f"{COPY}/build/lib"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=COPY, env=os.environ | settings, capture_output=True)


def build():
    shutil.rmtree(COPY / "build/lib", ignore_errors=True)
    built = call("setup.py", "-q", "build", "--build-lib=build/lib")
    assert not built.returncode, built.stderr.decode()


def first_failure(selection):
    """The test that fails, or "a crash", or None."""
    done = call("-m", "pytest", "-xq", "--tb=no", "-k", selection)
    assert done.returncode <= 1, done.stdout.decode()
    if done.returncode == 1:
        return done.stdout.decode().partition("FAILED ")[2].split()[0]
    return "a crash" if done.returncode else None


def main(*names):
    unwanted = shutil.ignore_patterns(".*", "build", "*.so", "__pycache__", "*.egg-info")
    shutil.copytree(".", COPY, ignore=unwanted, copy_function=shutil.copy, dirs_exist_ok=True)
    faults = {name: FAULTS[name] for name in names or FAULTS}
    build()
    failure = first_failure(" or ".join(fault[3] for fault in faults.values()))
    assert not failure, f"with no fault planted: {failure}"
    missed = 0
    for name, (file, right, wrong, selection) in faults.items():
        text = (COPY / file).read_text()
        assert right in text, f"{file} no longer has {right!r}"
        (COPY / file).write_text(text.replace(right, wrong, 1))
        build()
        failure = first_failure(selection)
        (COPY / file).write_text(text)
        missed += not failure
        print(f"{name}: {failure or 'MISSED'}", flush=True)
    print(f"{len(faults) - missed} of {len(faults)} caught")
    sys.exit(missed > 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
