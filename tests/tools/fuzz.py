"""Fuzzes the library's own parsers: `python -m tests.tools.fuzz SECONDS [TARGET]`.

A parser may accept its text, or refuse it with its own error. What it accepts must get a status.
"""

import os
import resource
import subprocess
import sys
import tempfile
from math import prod
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["primdnn"], enable_loader_override=False):
    import primdnn as dnn
    import primdnn.graph.frontends.onnx.model
    from primdnn.cli.benchdnn import OPTIONS, read_problems
    from primdnn.cli.onednn_log import read_log
    from primdnn.cli.problem import InputError
    from primdnn.cli.runner import describe
    from primdnn.cli.textfile import read_lines

from tests.onnx.building import Builder
from tests.onnx.patterns import CHANNELS, PATTERNS, WIDTH

ENGINE = dnn.Engine()
NATIVE_ENGINE = dnn.Engine(threads=1, allow_reference=False)
FINDINGS = Path("build/fuzz").resolve()


def judge(problems):
    for problem in [each for each in problems if not each.skip_reason][:2]:
        try:
            desc, attr = describe(problem)
        except (dnn.Error, InputError):
            continue
        dnn.PrimitiveDesc(ENGINE, desc, attr).init()


def tags(data):
    tag = data.decode(errors="replace")
    for rank in range(13):
        try:
            desc = dnn.MemoryDesc((3, 2, 1, 5)[:rank] + (1,) * (rank - 4), "u8", tag)
        except dnn.InvalidArgumentsError:
            continue
        assert desc.is_any or desc.nbytes >= desc.size
        assert desc.permute(range(rank)[::-1]).permute(range(rank)[::-1]) == desc
        dnn.PrimitiveDesc(ENGINE, dnn.ReorderDesc(src=desc)).init()


def benchdnn(data):
    # A nested batch file can then name nothing outside this folder, nor standard input.
    if b"batch" in data.replace(b"\0", b""):
        data = data.translate(None, b"/-").replace(b"batch=", b"--batch=")
    Path("input").write_bytes(data)
    for kind in OPTIONS:
        try:
            problems = read_problems(kind, ["--batch=input"])
        except InputError:
            continue
        judge(problems)


def logs(data):
    Path("input").write_bytes(data)
    judge([execution.problem for execution in read_log(read_lines(Path("input"))).executions])


def onnx_models(data):
    """A model that loads is also run. One with a loop may rightly never end."""
    try:
        model = dnn.onnx.load(data, engine=NATIVE_ENGINE)
        shapes = [[n if isinstance(n, int) else 2 for n in i.dims or ()] for i in model.inputs]
        if b"Loop" not in data and all(
            prod(n or 1 for n in s) < 4096 and len(s) < 9 for s in shapes
        ):
            model.explain(*[np.ones(s, i.dtype) for s, i in zip(shapes, model.inputs, strict=True)])
    except (dnn.Error, MemoryError):
        pass


def model_of(pattern):
    g = Builder()
    x = g.input(g.normal(1, CHANNELS, 2, WIDTH), ("n", CHANNELS, 2, WIDTH))
    return g.model(pattern(g, x, 0)).SerializeToString()


_EXEC = "onednn_verbose,v1,primitive,exec,cpu"
_PAIR = "forward_training,src:f32::blocked:aBcd8b::f0 dst:u8:a:blocked:acdb::f0"
_UNDIRECTED = _PAIR.replace("forward_training", "undef")
SEEDS = {
    onnx_models: [model_of(pattern) for pattern in PATTERNS],
    tags: ["nhwc", "any", "OIhw4i16o4i", "aBcd8b", "gOIdhw8o2i", "abcdefghijlk"],
    benchdnn: [
        '--dir=FWD_B,BWD_D --mb=2 g2ic4ih9oc6oh5kh3sh2ph1dh0n"name*3" # note\n--batch=input',
        "--dt=u8:s8:f32 --attr-scales=wei:per_oc --attr-zero-points=src:common ic3iw8oc4ow8kw1",
        "--attr-post-ops=sum:0.5+relu:0.1+add:f32:per_oc --stag=axb --dtag=aBx16b 2x3x4:2x4x5",
        "--alg=max,avg_np mb1ic8id4ih4iw4kd2kh2kw2sd2 \\\n--reset ic9oc7",
        "--sdt=f32 --ddt=s8 --stag=abx --dtag=aBx8b 2x9x3x3",
    ],
    logs: [
        f"{_EXEC},convolution,jit,{_PAIR} wei:f32:a:blocked:Acdb8a::f0,attr-post-ops:sum:2+eltwise"
        "_relu attr-scales:wei:1:f32,alg:convolution_direct,mb1_ic3oc8_ih8oh4kh3sh2dh0ph1,0.5",
        f"{_EXEC},pooling,jit,{_PAIR},,alg:pooling_max,mb1ic3_ih8oh4kh2sh2dh0ph0,1e-2",
        f"{_EXEC},reorder,jit,{_UNDIRECTED},attr-zero-points:dst:0:s32,,2x9x3x3,1",
        f"{_EXEC},eltwise,jit,{_PAIR},,alg:eltwise_elu alpha:1 beta:0,2x9x3x3,1",
        f"{_EXEC},softmax,jit,{_PAIR},,alg:softmax_accurate axis:1,2x9x3x3,1",
        f"{_EXEC},batch_normalization,jit,{_PAIR},,flags:GCH,mb1ic3ih2iw2,1",
        f"{_EXEC},resampling,jit,{_PAIR},,alg:resampling_linear,mb1ic3_ih2oh4_iw2ow4,1",
        f"{_EXEC},reduction,jit,{_UNDIRECTED},,alg:reduction_sum p:0 eps:0,2x9x3x3:2x1x3x3,1",
        f"{_EXEC},concat,jit,{_UNDIRECTED} src:f32::blocked:abcd::f0,,axis:1,2x9x3x3:2x1x3x3,1",
        "mkldnn_verbose,exec,pooling,jit,forward_inference,fdata:nChw8c fws:undef,alg:pooling_max,"
        "mb1ic8_ih4oh2kh2sh2ph0_iw4ow2kw2sw2pw0,0.1",
        f"{_EXEC},transpose,any,undef,src:f32::blocked:ab::f0,,desc:[{{'TransposeDesc':{{'src':"
        "{'MemoryDesc':{'dims':[2;3];'dtype':'f32'}}}};{'Attr':{}}],2x3,1",
        "dnnl_verbose,exec,cpu,matmul,gemm,undef,src_f32::blocked:ab:f0 wei_f32::blocked:ba:f0 "
        "dst_f32::blocked:ab:f0,,,2x3:3x4:2x4,0.1",
    ],
}


def main(seconds, name=None):
    if name is None:
        for target in SEEDS:
            subprocess.run(
                [sys.executable, "-m", __spec__.name, seconds, target.__name__], check=True
            )
        return
    target = {target.__name__: target for target in SEEDS}[name]
    if target is onnx_models:  # a valid model may ask for any amount of memory
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    FINDINGS.mkdir(parents=True, exist_ok=True)
    os.chdir(tempfile.mkdtemp(dir=FINDINGS))
    Path("corpus").mkdir()
    for index, seed in enumerate(SEEDS[target]):
        Path("corpus", str(index)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())
    longest = max(400, *map(len, SEEDS[target]))
    options = [f"-max_total_time={seconds}", f"-max_len={longest}", "-timeout=60", "-verbosity=0"]
    options += ["-print_final_stats=1", "-print_funcs=0", f"-artifact_prefix={FINDINGS}/{name}-"]
    atheris.Setup([name, "corpus", *options], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
