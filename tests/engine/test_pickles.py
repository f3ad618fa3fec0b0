"""Pickles hold what was asked for, and choose again where they land."""

import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import primdnn as dnn
from primdnn.engine import pickles
from tests.harness import assert_close

SAVED = Path(__file__).with_name("format_1.pickle")
X = np.arange(2 * 5 * 5, dtype=np.float32).reshape(1, 2, 5, 5) % 7
W = np.arange(3 * 2 * 9, dtype=np.float32).reshape(3, 2, 3, 3) % 5 - 2


def examples():
    """What the saved pickle was made from."""
    desc = dnn.ConvolutionDesc(
        src=dnn.MemoryDesc(X.shape, "f32", "nChw8c"),
        weights=dnn.MemoryDesc(W.shape, "f32", "any"),
        padding=((1, 0), 2),
    )
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("relu", 0.5)], scales={"weights": (0,)})
    return {
        "desc": desc,
        "attr": attr,
        "pd": dnn.PrimitiveDesc(dnn.Engine(threads=3), desc, attr, impl="ref"),
        "layer": dnn.prepare(desc, attr, weights=W, weights_scale=np.float32([1, 2, 3])),
    }


@pytest.mark.parametrize("saved", [True, False])
def test_loading(saved):
    made = examples()
    loaded = pickle.loads(SAVED.read_bytes() if saved else pickle.dumps(made))
    for name in ("desc", "attr"):
        assert loaded[name] == made[name] == getattr(loaded["pd"], name)
        assert hash(loaded[name]) == hash(made[name])
    assert (loaded["pd"].impl_name, loaded["pd"].engine.threads) == ("ref:any", 3)
    assert_close(loaded["layer"](src=X), made["layer"](src=X), 1e-5)


def test_a_pickle_names_no_module_that_could_move():
    strings = {
        arg for _, arg, _ in pickletools.genops(pickle.dumps(examples())) if isinstance(arg, str)
    }
    assert {text for text in strings if "." in text} == {"primdnn.engine.pickles"}


def test_a_layer_lands_on_another_cpu_even_with_packed_weights():
    x, w = np.ones((1, 32, 16, 16), np.float32), np.ones((32, 32, 3, 3), np.float32)
    src = dnn.MemoryDesc.from_array(x)
    first = dnn.PrimitiveDesc(
        dnn.Engine(), dnn.ConvolutionDesc(src=src, weights=dnn.MemoryDesc(w.shape, "f32", "any"))
    )
    layer = dnn.prepare(dnn.ConvolutionDesc(src=src, weights=first.args["weights"]), weights=w)
    program = (
        "import pickle, sys; layer, x = pickle.load(sys.stdin.buffer); engine = layer.pd.engine\n"
        "print(engine.isa, engine.threads, round(layer(src=x).mean()))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        input=pickle.dumps((layer, x)),
        env={**os.environ, "PRIMDNN_MAX_ISA": "generic", "PRIMDNN_NUM_THREADS": "7"},
    )
    assert output.split() == [b"generic", b"7", b"288"]


@pytest.mark.parametrize("isa", ["avx512_bf16", "neon_dot"])
def test_an_instruction_set_becomes_a_ceiling(isa):
    engine = pickles.restore(1, "Engine", {"isa": isa, "threads": None, "allow_reference": False})
    assert (engine.isa, engine.allow_reference) == (dnn.Engine.isas()[-1], False)
    assert pickle.loads(pickle.dumps(dnn.Engine(isa="generic"))).isa == "generic"


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickles, "FORMAT_VERSION", 2)
        data = pickle.dumps(dnn.Attr())
    with pytest.raises(dnn.UnimplementedError, match=r"format 2.*upgrade"):
        pickle.loads(data)


def in_a_new_process(value, program):
    start = "import pickle, sys, primdnn as dnn; value = pickle.load(sys.stdin.buffer)\n"
    command = [sys.executable, "-c", start + program]
    return subprocess.check_output(command, input=pickle.dumps(value)).decode().split()


def test_loading_imports_only_what_the_pickle_holds():
    loaded = in_a_new_process(dnn.SoftmaxDesc(src=dnn.MemoryDesc((2, 3))), "print(*sys.modules)")
    assert "primdnn.primitives.softmax" in loaded
    assert not {"primdnn.primitives.convolution", "primdnn.functional"} & set(loaded)


def test_a_packed_layout_can_be_filled_where_its_primitive_was_never_used():
    pd = dnn.PrimitiveDesc(dnn.Engine(), examples()["desc"])
    assert pd.args["weights"].packing
    here = dnn.Memory(pd.args["weights"])
    dnn.reorder(dnn.Stream(pd.engine), W, here)
    program = (
        "there = dnn.Memory(value[0]); dnn.reorder(dnn.Stream(dnn.Engine()), value[1], there)\n"
        "print(there.raw().tobytes().hex())"
    )
    assert in_a_new_process((here.desc, W), program) == [here.raw().tobytes().hex()]


def test_plain_values_that_the_first_release_saved_still_load():
    """These pickle by the name of their class and its module."""
    saved = (
        b"(lcprimdnn.engine.enums\nDataType\n(Vbf16\ntRacprimdnn.engine.enums\nPropKind\n"
        b"(Vbackward\ntRacprimdnn.engine.enums\nStatus\n(Vsuccess\ntRa"
        b"cprimdnn.engine.profile\nProfile\nacprimdnn.engine.profile\nStepTime\na"
        b"cprimdnn._cache\nCacheInfo\nacprimdnn.engine.errors\nInvalidArgumentsError\na."
    )
    *members, profile, step, info, error = pickle.loads(saved)
    assert members == [dnn.DataType.BF16, dnn.PropKind.BACKWARD, dnn.Status.SUCCESS]
    assert (profile, info, error) == (dnn.Profile, dnn.CacheInfo, dnn.InvalidArgumentsError)
    assert step._fields == ("name", "impl_name", "time")
