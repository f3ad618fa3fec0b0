"""`PRIMDNN_VERBOSE` writes lines that oneDNN's tools and `primdnn replay` both read."""

import json
import random

import numpy as np
import pytest

import primdnn as dnn
from primdnn import _log_line, _verbose
from primdnn.cli.main import main
from primdnn.cli.measure import Bench
from primdnn.cli.onednn_log import read_log
from primdnn.cli.runner import Run
from primdnn.engine.dispatch import tracing
from tests.api.test_functional import CASES
from tests.harness import md
from tests.properties.draws import Draws
from tests.properties.problems import PROBLEMS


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
    run = replayed(line)
    assert run.pd.args["dst"].dims == (result[0] if isinstance(result, tuple) else result).shape


def replayed(line):
    log = read_log([line])
    assert not log.refused, line
    run = Run(log.executions[0].problem, dnn.Engine(), dnn.Stream(dnn.Engine()))
    run.execute()
    return run


def sizes(pd):
    return {name: (desc.size, desc.dtype) for name, desc in pd.args.items() if name != "scratchpad"}


@pytest.mark.parametrize("make", PROBLEMS)
def test_random_problems_replay_with_the_same_arguments(make):
    for seed in range(6):
        problem = make(Draws(random.Random(seed)))
        pd = dnn.PrimitiveDesc(dnn.Engine(), problem.desc, problem.attr)
        line = f"onednn_verbose,v1,primitive,exec,{_log_line.describe(pd)},1"
        assert sizes(replayed(line).pd) == sizes(pd), line


@pytest.mark.parametrize("is_called", [True, False])
def test_the_packing_of_a_prepared_layer_replays(verbose, capsys, tmp_path, is_called):
    lines = verbose("1")
    x, w = np.ones((1, 32, 16, 16), np.float32), np.ones((32, 32, 3, 3), np.float32)
    layer = dnn.prepare(dnn.ConvolutionDesc(src=md(x), weights=md(w, "any")), weights=w)
    if is_called:
        layer(src=x)
    (tmp_path / "log").write_text("\n".join(lines()))
    verbose("0")
    assert main(["replay", str(tmp_path / "log"), "--json", "--time=0"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["not_run"], report["results"][0]["kind"]) == ([], "reorder")


@pytest.mark.parametrize(
    ("kind", "groups", "layout", "tag", "mask"),
    [
        (dnn.ConvolutionDesc, 2, "abcd", "abcde", 3),
        (dnn.ConvolutionDesc, 2, "cdba", "decab", 3),
        (dnn.DeconvolutionDesc, 1, "abcd", "bacd", 1),
        (dnn.DeconvolutionDesc, 2, "abcd", "acbde", 3),
    ],
)
def test_weights_have_the_axes_that_onednn_gives_them(kind, groups, layout, tag, mask):
    weights = dnn.MemoryDesc((4, 2, 3, 3), "s8", layout)
    desc = kind(src=dnn.MemoryDesc((1, 4, 5, 5), "u8"), weights=weights, groups=groups)
    attr = dnn.Attr(scales={"weights": (int(kind is dnn.DeconvolutionDesc),)})
    fields = _log_line.describe(dnn.PrimitiveDesc(dnn.Engine(), desc, attr))
    assert f" wei:s8::blocked:{tag}::f0 " in fields and f"attr-scales:wei:{mask}:f32" in fields
    again = replayed(f"onednn_verbose,exec,{fields},1").pd
    assert (again.args["weights"], again.attr) == (weights, attr)


@pytest.mark.parametrize(
    "word",
    ["", "[1;2]", "[" * 100_000, "[{'Engine':{}};{}]", "[{'SumDesc':{'x':1}};{'Attr':{}}]"],
    ids=lambda word: word[:20],
)
def test_a_bad_descriptor_is_a_line_that_cannot_run(word):
    (cause,) = read_log([f"onednn_verbose,exec,cpu,sum,any,undef,,,desc:{word},2,1"]).refused
    assert "does not spell a descriptor" in cause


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
