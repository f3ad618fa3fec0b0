"""Reading the logs of every release of oneDNN."""

import math

import pytest

import primdnn as dnn
from primdnn.cli.measure import Bench
from primdnn.cli.onednn_log import read_log
from primdnn.cli.problem import Step, Tensor
from primdnn.cli.runner import describe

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
    assert (list(execution.tally.lines), execution.tally.best) == ([5, 6], 0.00025)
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
        ("convolution,", "zero_pad,", "no primitive 'zero_pad'"),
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
    ((found, tally),) = log.refused.items()
    assert not log.executions and cause in found and list(tally.lines) == [2]


def only_problem(line):
    log = read_log([line])
    assert not log.refused
    return log.executions[0].problem


def test_a_direction_on_a_primitive_that_has_none_is_refused():
    problem = only_problem(f"onednn_verbose,exec,cpu,reorder,jit,backward,{PAIR},,,2x3,1")
    with pytest.raises(dnn.InvalidArgumentsError, match="reorder takes no prop_kind"):
        describe(problem)


WINDOW = "mb1_g1ic8oc8_ih6oh4kh3sh1dh0ph0_iw6ow4kw3sw1dw0pw0"
WEIGHTED = "fsrc:nChw8c fwei:OIhw8i8o fbia:x fdst:nChw8c,alg:convolution_direct"
DATA, IMAGE = "forward_inference,fdata:nChw8c fdiff:undef", "mb2ic8ih3iw3"
MOVE = "undef,in:f32_nchw out:f32_nChw8c"
PAIR = "src_f32::blocked:ab:f0 dst_f32::blocked:ba:f0"
PRODUCT = "undef,src_u8::blocked:ab:f0 wei_s8::blocked:ba:f1:s8m1 dst_f32::blocked:ab:f0"
THREE = "src_f32::blocked:ab:f0 " * 2 + "src_s8::blocked:ab:f0 dst_f32::blocked:ab:f0"
ONE = "forward_training,data_f32::blocked:ab:f0 diff_undef::undef::f0"


@pytest.mark.parametrize(
    ("fields", "dst", "facts"),
    [
        (f"convolution,forward_inference,{WEIGHTED},{WINDOW}", (1, 8, 4, 4), {"groups": 1}),
        (f"convolution,jit:avx2,backward_weights,{WEIGHTED},{WINDOW}", (1, 8, 4, 4), {}),
        (f"convolution,jit_int8:avx2,forward_inference,{WEIGHTED},{WINDOW}", (1, 8, 4, 4), {}),
        (f"reorder,jit:uni,{MOVE},num:1,2x8x3x3", (2, 8, 3, 3), {}),
        ("reorder,jit,undef,in:f32_blocked out:s8_hwigo_s8s8,num:1,2x4x4x1x1", (2, 4, 4, 1, 1), {}),
        (f"sum,simple:any,{MOVE},num:3,2x8x3x3", (2, 8, 3, 3), {}),
        (f"concat,simple:any,{MOVE},num:3,2x8x3x3", (2, 8, 3, 3), {"axis": 1}),
        (f"eltwise,jit,{DATA},alg:eltwise_bounded_relu,{IMAGE}", (2, 8, 3, 3), {"beta": 6}),
        ("eltwise,jit,backward_data,fdata:x fdiff:x,alg:eltwise_relu,x5", (5,), {}),
        (f"batch_normalization,jit,{DATA},flags:7,{IMAGE}", (2, 8, 3, 3), {"shift": True}),
        ("softmax,ref:any,forward_inference,fdata:nc fdiff:undef,,mb2ic9", (2, 9), {"axis": 1}),
        ("inner_product,gemm,forward_inference,fsrc:nchw fwei:oihw fdst:nc,,mb2ic9oc3", (2, 3), {}),
        (
            "pooling,jit,backward_data,fdata:nChw8c fws:nChw8c,alg:pooling_max,"
            "mb1ic8_ih4oh2kh2sh2ph0_iw4ow2kw2sw2pw0",
            (1, 8, 2, 2),
            {"kernel": (2, 2)},
        ),
        (f"cpu,reorder,jit:uni,undef,{PAIR},num:1,2x3", (2, 3), {}),
        (f"cpu,matmul,gemm:jit,{PRODUCT},,,m2n3k4", (2, 3), {}),
        (f"cpu,gemm_api,,{PRODUCT},lda:9,,2x4:4x3", (2, 3), {}),
        (
            f"cpu,eltwise,jit,{ONE},,alg:eltwise_bounded_relu alpha:6 beta:0,2x3",
            (2, 3),
            {"beta": 6},
        ),
        (
            f"cpu,eltwise,jit,{ONE},,alg:eltwise_soft_relu alpha:0 beta:0,2x3",
            (2, 3),
            {"alpha": None},
        ),
        (
            f"cpu,eltwise,jit,{ONE},,alg:eltwise_logsigmoid alpha:0 beta:0,2x3",
            (2, 3),
            {"alpha": -1},
        ),
        (
            f"cpu,eltwise,jit,{ONE},,alg:eltwise_clip alpha:-inf beta:1e+06,2x3",
            (2, 3),
            {"beta": 1e6},
        ),
        (f"cpu,logsoftmax,jit,{ONE},,axis:0,2x3", (2, 3), {"log": True}),
        (f"cpu,batch_normalization,jit,{ONE},,flags:GCHA,mb2ic3", (2, 3), {}),
        (f"lrn,jit,{DATA},alg:lrn_across_channels,{IMAGE}", (2, 8, 3, 3), {"size": 5}),
        (f"cpu,lrn,jit,{ONE},,alg:lrn_across_channels,mb2ic8ls3beta0.5", (2, 8), {"beta": 0.5}),
        (f"cpu,shuffle,jit,{ONE},,axis:1 group:2,2x6", (2, 6), {"groups": 3}),
        ("shuffle,ref,backward_data,dt:f32 fmt:nc,axis:1 group_size:3,2x6", (2, 6), {"groups": 2}),
        (f"cpu,prelu,jit,{ONE} wei_f32::blocked:ab:f0,,,2x6:1x6", (2, 6), {}),
        (f"cpu,binary,jit,undef,{THREE},,alg:binary_select,2x1:1x3:2x3", (2, 3), {}),
    ],
)
def test_the_lines_of_older_releases_run(fields, dst, facts):
    problem = only_problem(f"mkldnn_verbose,exec,{fields},0.5")
    assert problem.tensors["dst"].dims == dst and facts.items() <= problem.options.items()
    assert (problem.dtypes == "u8:s8:u8") == ("int8" in fields)
    (outcome,) = Bench(dnn.Engine(), 0).measure(problem)
    assert outcome.status == "ok", outcome.detail


@pytest.mark.parametrize(
    ("attributes", "post_ops", "scales"),
    [
        ("post_ops:'sum;eltwise_relu;';", [("sum", (1, 0)), ("relu", ())], {}),
        ("scratchpad_mode:user;oscale:2;zero_points:'src:0:1_dst:0:*';", [], {"weights": (1,)}),
        ("oscale:0:0.5;post_ops:'eltwise_bounded_relu:6;';", [("clip", (0, 6))], {"weights": ()}),
        ("attr-post-ops:eltwise_clip:0:1e+06+sum ", [("clip", (0, 1e6)), ("sum", (1, 0))], {}),
        ("attr-post-ops:eltwise_clip:0:inf", [("clip", (0, math.inf))], {}),
        ("attr-post-ops:prelu:2", [("prelu", (), Tensor((1, 3)))], {}),
        ("attr-post-ops:eltwise_tanh:0:0:2", [("tanh", ()), ("linear", (2, 0))], {}),
    ],
)
def test_attributes(attributes, post_ops, scales):
    problem = only_problem(f"dnnl_verbose,exec,cpu,matmul,gemm,{PRODUCT},{attributes},,2x4:4x3,1")
    assert (problem.post_ops, problem.scales) == (tuple(Step(*op) for op in post_ops), scales)
    assert Bench(dnn.Engine(), 0, check=True).measure(problem)[0].status == "ok"


@pytest.mark.parametrize("direction", ["forward_inference", "backward"])
@pytest.mark.parametrize(
    ("fields", "weights", "layers"),
    [
        (
            "cpu,rnn,brgemm,{},src_layer:bf16::blocked:abc::f0 wei_layer:bf16:a:rnn_packed:::f0,,"
            "alg:vanilla_lstm direction:bidirectional_concat activation:undef flags:,"
            "l1t5mb2sic8slc6dhc8dic8",
            (2, 32, 6),
            1,
        ),
        (
            "rnn,ref:any,{},fdata:tnc-ldsnc-tnc-ldsnc fwei:ldigo-ldigo-ldgo ddata:f32f32-f32f32,"
            "alg:vanilla_gru_unidirectional_left2right,l3t5mb2sic8slc8dic8dlc8",
            (1, 24, 8),
            3,
        ),
    ],
)
def test_recurrent_layers(fields, weights, layers, direction):
    fields = fields.format(direction).replace("bf16", "f32" if direction == "backward" else "bf16")
    problem = only_problem(f"mkldnn_verbose,exec,{fields},1")
    assert (problem.tensors["weights"].dims, problem.repeats) == (weights, layers)
    (outcome,) = Bench(dnn.Engine(), 0).measure(problem)
    assert outcome.status == "ok", outcome.detail
