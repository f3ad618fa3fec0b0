"""Reading oneDNN's logs, and our own."""

import numpy as np
import pytest

import primdnn as dnn
from primdnn import _verbose
from primdnn.cli.measure import Bench
from primdnn.cli.onednn_log import read_log
from primdnn.cli.problem import Step, Tensor
from primdnn.cli.runner import describe
from primdnn.engine.dispatch import tracing
from tests.api.test_functional import CASES

SHAPE = "alg:convolution_direct,mb1_ic3oc8_ih8oh4kh3sh2dh0ph1_iw8ow4kw3sw2dw0pw1,0.5"
V1 = (
    "cpu,convolution,jit:avx2,forward_training,src:f32::blocked:acdb::f0 "
    "wei:f32:a:blocked:Acdb8a::f0 bia:undef::undef::: dst:f32::blocked:acdb::f0,"
    f"attr-scratchpad:user attr-post-ops:eltwise_relu,{SHAPE}"
)
V0 = (
    V1.replace("src:", "src_")
    .replace("wei:", "wei_")
    .replace("bia:", "bia_")
    .replace("dst:", "dst_")
)


@pytest.mark.parametrize(
    "line",
    [
        f"onednn_verbose,v1,primitive,exec,{V1}",
        f"onednn_verbose,v1,1693533460193.346924,primitive,exec,{V1}",
        f"onednn_verbose,primitive,exec,{V0}",
        f"onednn_verbose,1693533460193.346924,exec,{V0}",
        f"dnnl_verbose,exec,{V0.replace('::f0', ':f0')}",
        f"50%|#####onednn_verbose,v1,primitive,exec,{V1}".replace(",", " , "),
    ],
)
def test_formats(line):
    noise = ["loading, please wait", "onednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:4", ""]
    created = line.replace("exec", "create:cache_miss")
    log = read_log([*noise, created, line, line.replace("0.5", "0.25")])
    (execution,) = log.executions
    assert (log.refused, log.settings) == ({}, {"nthr": "4"})
    assert execution.seconds == {5: 0.0005, 6: 0.00025}
    assert execution.problem.post_ops == (Step("relu"),)
    assert execution.problem.options["padding"] == ((1, 0), (1, 0))
    assert execution.problem.tensors == {
        "src": Tensor((1, 3, 8, 8), "f32", "acdb"),
        "weights": Tensor((8, 3, 3, 3), "f32", "any"),
        "dst": Tensor((1, 8, 4, 4), "f32", "acdb"),
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("convolution,", "rnn,", "no primitive 'rnn'"),
        ("cpu", "gpu:0", "not on a CPU"),
        (",0.5", "", "9 fields"),
        ("0.5", "nan", "finite number"),
        ("src:f32", "src:f8_e5m2", "data type 'f8_e5m2'"),
        ("attr-scratchpad:user", "attr-dropout", "unknown attribute"),
        ("kh3", "", "kh is missing"),
        ("wei:f32:a:blocked:Acdb8a::f0", "", "does not describe weights"),
    ],
)
def test_a_line_that_cannot_run_is_named(old, new, cause):
    log = read_log(["", f"onednn_verbose,v1,primitive,exec,{V1.replace(old, new)}"])
    assert not log.executions and cause in log.refused[2]


@pytest.fixture
def verbose(monkeypatch, capsys):
    """Turns PRIMDNN_VERBOSE on at a level, and returns what reads the lines so far."""

    def install(level):
        monkeypatch.setattr(tracing, "tracer", None)
        monkeypatch.setenv("PRIMDNN_VERBOSE", level)
        _verbose.install()
        dnn.cache_clear()
        return lambda: capsys.readouterr().out.splitlines()

    yield install
    dnn.cache_clear()


@pytest.mark.parametrize(("function", "args", "options"), [case[:3] for case in CASES])
def test_our_own_lines_replay(verbose, function, args, options):
    lines = verbose("1")
    result = function(*args, **options)
    (line,) = lines()
    assert line.startswith("onednn_verbose,v1,primitive,exec,cpu,") and line.count(",") == 12
    log = read_log([line])
    if function.__name__ in ("roi_pool", "roi_align", "transpose", "reshape", "attention"):
        assert "no primitive" in log.refused[1]  # nor has oneDNN
    else:
        assert not log.refused
        pd = dnn.PrimitiveDesc(dnn.Engine(), *describe(log.executions[0].problem))
        assert pd.args["dst"].dims == result.shape


def test_level_2_adds_creation_and_refusals_and_plans_print_each_step(verbose):
    lines = verbose("2")
    x, w = np.ones((1, 1, 4), np.uint8), np.ones((2, 1, 3), np.int8)
    src, weights = map(dnn.MemoryDesc.from_array, (x, w))
    attr = dnn.Attr(post_ops=[dnn.PostOp.sum(0.5)], scales={"weights": (0,)})
    stream = dnn.Stream(dnn.Engine())
    pd = dnn.PrimitiveDesc(
        stream.engine, dnn.ConvolutionDesc(src=src, weights=weights), attr, impl="ref"
    )
    conv, dst = dnn.Primitive(pd), dnn.Memory(pd.args["dst"])
    with stream.record() as plan:
        for _ in range(2):
            conv.execute(stream, src=x, weights=w, dst=dst, weights_scale=np.float32([1, 2]))
    *refusals, created = lines()
    assert refusals and all("create:dispatch" in line and "excludes" in line for line in refusals)
    plan.run(stream)
    assert [line.rpartition(",")[0] for line in lines()] == 2 * [
        "onednn_verbose,v1,primitive,exec,cpu,convolution,ref:any,forward_inference,"
        "src:u8::blocked:abc::f0 wei:s8::blocked:abc::f0 dst:f32:a:blocked:abc::f0,"
        "attr-scales:wei:1:f32 attr-post-ops:sum:0.5,alg:convolution_direct,"
        "mb1_ic1oc2_iw4ow2kw3sw1dw0pw0"
    ]
    assert created.startswith("onednn_verbose,v1,primitive,create:cache_miss,cpu,convolution,")


def test_a_direction_on_a_primitive_that_has_none_is_refused():
    tensors = "src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0"
    log = read_log([f"onednn_verbose,exec,cpu,reorder,jit,backward,{tensors},,,2x3,1"])
    with pytest.raises(dnn.InvalidArgumentsError, match="reorder takes no prop_kind"):
        describe(log.executions[0].problem)


@pytest.mark.parametrize("strides", [(0, 1), (8, -1)])
def test_broadcast_and_reversed_sources_replay(verbose, strides):
    lines = verbose("1")
    dnn.functional.reorder(dnn.Memory(dnn.MemoryDesc((3, 8), strides=strides)))
    (execution,) = read_log(lines()).executions
    assert execution.problem.tensors["src"].strides == strides
    (outcome,) = Bench(dnn.Engine(), 0, check=True).measure(execution.problem)
    assert outcome.status == "ok"


def test_a_backward_line_keeps_the_forward_order_of_tensors(verbose):
    lines, x = verbose("1"), np.ones((2, 2), np.float32)
    tensor = dnn.MemoryDesc.from_array(x)
    desc = dnn.InnerProductDesc(prop_kind="backward_data", src=tensor, weights=tensor)
    dnn.prepare(desc)(diff_dst=x, weights=x)
    tensors = lines()[-1].split(",")[8].split()
    assert [word.partition(":")[0] for word in tensors] == ["src", "wei", "dst"]
