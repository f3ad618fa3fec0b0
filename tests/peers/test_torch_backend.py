"""`torch.compile(backend="primdnn")` keeps eager PyTorch's meaning."""

import copy
import gc
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as TF
from torch.utils.checkpoint import checkpoint

import primdnn as dnn
from primdnn import functional as F
from primdnn.graph.frontends.torch import region
from tests.peers.torch_backend import assert_same, compiled

LAYOUTS = (torch.contiguous_format, torch.channels_last)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU6())
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.GroupNorm(2, 8))
        self.grow, self.head = nn.ConvTranspose2d(8, 4, 2, 2), nn.Linear(12, 5)

    def forward(self, x):
        x = self.stem(x)
        low = TF.max_pool2d(x, 2)
        low = TF.silu(self.branch(low)) + low
        x = TF.interpolate(x, low.shape[2:], mode="bilinear")
        x = torch.cat([x, self.grow(low)[..., ::2, ::2]], 1)
        return self.head(TF.adaptive_avg_pool2d(x, 1).flatten(1)), x


def images(batch=2, side=8, layout=torch.contiguous_format):
    return torch.randn(batch, 3, side, side).contiguous(memory_format=layout)


def test_pytorch_finds_the_back_end_with_no_import_and_no_compiler():
    program = (
        "import sys, torch; assert 'primdnn' not in sys.modules; "
        "y = torch.compile(lambda x: x.relu() + 1, backend='primdnn')(torch.tensor([-1., 2.])); "
        "assert y.tolist() == [1, 3] and 'primdnn.torch' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, env={**os.environ, "PATH": ""})


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@torch.no_grad()
def test_one_dynamic_graph_serves_every_size(layout, watch):
    net = Net().eval().to(memory_format=layout)
    fast = compiled(net, dynamic=True)
    for batch, side in ((2, 8), (5, 14), (4, 21)):
        x = images(batch, side, layout)
        assert_same(fast(x), net(x))
    assert (watch.runs, watch.packings, watch.stayed) == (3, 1, [])


@pytest.mark.parametrize(
    ("layout", "dynamic"), [*zip(LAYOUTS, (False, True), strict=True)], ids=str
)
def test_sgd_tracks_the_weights_and_running_statistics(layout, dynamic, watch):
    ours = Net().to(memory_format=layout)
    theirs = copy.deepcopy(ours)
    batches = [images(4 + dynamic * step, 8, layout) for step in range(4)]
    for net, run in ((ours, compiled(ours, dynamic)), (theirs, theirs)):
        optimizer = torch.optim.SGD(net.parameters(), 0.05, momentum=0.9)
        for x in batches:
            optimizer.zero_grad()
            scores, features = run(x)
            (scores.square().mean() + features.mean()).backward()
            optimizer.step()
    assert_same(ours.state_dict(), theirs.state_dict(), 2e-4)
    assert watch.runs >= 8 and not watch.fallen_regions
    backward = ("convolution_backward", "native_batch_norm_backward", "max_pool_gradient")
    assert all(any(name in str(target) for target in watch.targets) for name in backward)


CHANGES = {
    "in place": lambda net: net.stem[0].weight.mul_(2),
    "data": lambda net: net.stem[0].weight.data[7, 2, 2, 2].add_(1),
    "numpy": lambda net: np.negative(*[net.grow.weight.detach().numpy()] * 2),
    "swapped": lambda net: net.stem[0].weight.data.copy_(net.stem[0].weight.flip(0)),
    "new storage": lambda net: setattr(net.branch[0].bias, "data", torch.randn(8)),
    "new parameter": lambda net: setattr(net.stem[1], "weight", nn.Parameter(torch.randn(8))),
    "buffer": lambda net: net.stem[1].running_var.data.add_(1),
    "matrix": lambda net: net.head.weight.data.neg_(),
    "state": lambda net: net.load_state_dict(Net().state_dict()),
    "shared memory": lambda net: net.share_memory().stem[0].bias.data.add_(1),
}


@torch.no_grad()
def test_every_change_to_a_weight_is_seen(watch, monkeypatch):
    monkeypatch.setattr("primdnn.graph.frontends.torch.packing._CALLS_TO_REPAY", 0)
    net, x = Net().eval(), images()
    fast = compiled(net)
    for name, change in CHANGES.items():
        before = fast(x)
        change(net)
        assert not torch.equal(fast(x)[0], before[0]), name
        assert_same(fast(x), net(x))
    assert watch.packings == len(CHANGES)  # all but the matrix's change, and the first call


@torch.no_grad()
def test_weights_that_keep_changing_are_read_in_place_until_they_settle(watch):
    net, x = Net().eval(), images()
    fast = compiled(net)
    for _ in range(10):
        net.stem[0].weight.data.mul_(0.9)
        assert_same(fast(x), net(x))
    assert watch.packings == 1
    for _ in range(20):
        assert_same(fast(x), net(x))
    assert watch.packings == 2


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_instances_of_one_module_keep_their_own_weights(freeze, watch):
    nets, x = [Net().eval(), Net().eval()], images()
    for _ in range(3):
        for net in nets:
            assert_same(compiled(net, freeze=freeze)(x), net(x))
    assert watch.packings == 2
    for _ in range(3):  # these may get the addresses of those that have gone
        nets = [Net().eval()]
        gc.collect()
        assert_same(compiled(nets[0], freeze=freeze)(x), nets[0](x))


@torch.no_grad()
def test_packed_weights_go_with_their_module(watch):
    def alive():
        gc.collect()
        return sum(type(each) is region._Compiled for each in gc.get_objects())

    before, net = alive(), Net().eval()
    compiled(net, freeze=True)(images())
    assert alive() == before + 1
    net.stem[0].weight = nn.Parameter(net.stem[0].weight + 1)
    assert alive() == before


def test_aliases_and_mutations(watch):
    def step(x, total):
        total.add_(x.sum(0))
        x[0].relu_()
        y = (x * 2).t()
        return y, y[1], x[1:], x * 2, x * 1

    x, total = torch.randn(3, 4), torch.ones(4)
    copies = x.clone(), total.clone()
    results = compiled(step)(x, total)
    assert_same((results, x, total), (step(*copies), *copies))
    y, row, rest, twin, same = (each.untyped_storage().data_ptr() for each in results)
    assert y == row and rest == x.data_ptr() and len({y, rest, twin, same}) == 4
    assert results[3].resize_(100).shape == (100,) and watch.runs == 1


def test_dropout_draws_what_eager_pytorch_draws(watch):
    def noisy(x):
        y = TF.dropout(x.tanh(), 0.3) + torch.rand(8)
        return TF.dropout(y.permute(0, 2, 3, 1) * 2, 0.6)

    x, results = images(layout=torch.channels_last).requires_grad_(), []
    for run in (compiled(noisy), noisy):
        torch.manual_seed(1)
        y = run(x)
        results.append((y, torch.autograd.grad(y.sum(), x), torch.rand(3)))
    assert_same(*results)
    assert watch.runs == 2


def test_what_we_lack_stays_in_pytorch_and_the_log_says_why(watch):
    def mixed(x, wide, elsewhere):
        return torch.fft.fft(x.exp()).abs().sort().values + 1, wide.tanh(), elsewhere * 2

    inputs = torch.randn(6), torch.randn(3, dtype=torch.float64), torch.ones(2, device="meta")
    assert_same(compiled(mixed)(*inputs), mixed(*inputs))
    log = "\n".join(watch.stayed)
    assert "sort.default stays in PyTorch: no primitive computes it" in log
    assert "tanh.default stays in PyTorch: the primitives have no torch.float64" in log
    assert "mul.Tensor stays in PyTorch: a tensor is on meta" in log and watch.runs == 2


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, seen):
        ctx.save_for_backward(seen)
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        (seen,) = ctx.saved_tensors
        result = grad * 2 + seen
        seen.add_(1)
        return result, None


def _control_flow(x, seen):
    y = checkpoint(lambda v: TF.dropout(v.tanh() @ v.T, 0.5).relu(), x, use_reentrant=False)
    return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)) * 3


def _sizes_as_numbers(x, seen):
    n = x.shape[0]
    return (x[n // 2 :].roll(n, 1) / n + n**0.5).add(seen[0], alpha=n).clamp(-n, n).repeat(n, 1)


@pytest.mark.parametrize(
    "function", [_control_flow, _sizes_as_numbers, lambda x, seen: Doubled.apply(x.exp(), seen)]
)
def test_unusual_graphs(function, watch):
    fast = compiled(function, dynamic=function is _sizes_as_numbers)
    for rows in (3, 6):
        x, results = torch.randn(rows, 4, requires_grad=True), []
        for run in (fast, function):
            torch.manual_seed(1)
            y = run(x, seen := torch.ones(4))
            results.append((y, torch.autograd.grad(y.sum(), x), seen))
        assert_same(*results, strides=False)
    assert watch.runs and not watch.fallen_regions


@pytest.mark.parametrize("dynamic", [False, True])
def test_scales_that_pytorch_ignores(dynamic, watch):
    def resized(x):
        modes = ("nearest", "bilinear", "bicubic")
        return [TF.interpolate(x, scale_factor=(1.1, 2.1), mode=mode) for mode in modes]

    assert_same(compiled(resized, dynamic)(x := images()), resized(x))
    assert watch.runs == 1 and torch.ops.primdnn.resize.default in watch.targets


def test_sizes_that_depend_on_data(watch):
    def positive(x):
        return (x[x > 0] * 2).sum(), x.nonzero().float() + 1

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = compiled(positive)
        for x in ([1.0, -2, 3], [0.0, 0, 0], [0.0, 0, 5]):
            assert_same(fast(torch.tensor(x)), positive(torch.tensor(x)), strides=False)


@pytest.mark.parametrize("index", [-1, 5])
@torch.no_grad()
def test_a_bad_index_raises_what_eager_pytorch_raises(index, watch):
    table = nn.Embedding(5, 3)
    fast = compiled(lambda tokens: table(tokens) * 2)
    with pytest.raises(IndexError):
        fast(torch.tensor([1, index]))
    assert_same(fast(torch.tensor([1, 4])), table.weight[[1, 4]] * 2)
    assert watch.runs == 1


def test_a_region_that_cannot_be_planned_runs_in_pytorch(watch, monkeypatch):
    def refuse(*_):
        raise dnn.UnimplementedError("no kernel")

    ours = Net()
    theirs, fast, x = copy.deepcopy(ours), compiled(ours), images()
    scores = fast(x)[0]  # its saved tensors are channels last
    monkeypatch.setattr(region.passes, "optimize", refuse)
    scores.sum().backward()
    theirs(x)[0].sum().backward()
    assert_same(*([p.grad for p in net.parameters()] for net in (ours, theirs)), 2e-4)
    assert watch.fallen_regions[0].endswith("stays in PyTorch: no kernel")


def test_autocast_and_inference_mode(watch):
    net, x = Net().eval(), images()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        assert_same(compiled(net)(x), net(x), 3e-2)
    assert watch.runs and not watch.fallen_regions


@torch.no_grad()
def test_it_follows_the_thread_count(watch, monkeypatch):
    counts, engine, before = [], region._engine, torch.get_num_threads()
    monkeypatch.setattr(region, "_engine", lambda n: counts.append(n) or engine(n))
    fast = compiled(lambda x: x.tanh())
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            fast(torch.ones(4))
    finally:
        torch.set_num_threads(before)
    assert counts == [1, 3]


def test_many_threads_call_one_compiled_module(watch):
    net, inputs, results = Net().eval().requires_grad_(False), [images() for _ in range(4)], {}
    fast = compiled(net)
    fast(inputs[0])

    def work(index):
        results[index] = [fast(inputs[index]) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert_same([results[i] for i in range(4)], [[net(x)] * 10 for x in inputs])


@torch.no_grad()
def test_winograd_can_be_ruled_out(watch):
    layer, x = nn.Conv2d(64, 64, 3, padding=1), torch.randn(1, 64, 32, 32)
    x[0, 0, 9, 9] = torch.nan
    assert compiled(layer, winograd=False)(x).isnan().sum() == 64 * 9


@pytest.mark.parametrize(
    ("options", "message"),
    [({"freezing": True}, "'freezing', but it must be one of freeze"), ({"freeze": "no"}, "'no'")],
)
def test_a_bad_option_is_named(options, message, watch):
    with pytest.raises(Exception, match=message):
        compiled(torch.tanh, **options)(torch.ones(2))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("backend", ["aot_eager", "primdnn"])
def test_the_library_works_inside_a_compiled_function(backend, watch):
    w = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    model = dnn.compile(lambda x: F.eltwise(x @ w, "tanh"))
    desc = dnn.MatmulDesc(src=dnn.MemoryDesc((4, 8)), weights=dnn.MemoryDesc((8, 8)))
    prepared = dnn.prepare(desc, weights=w)

    def mixed(x):
        y = torch.from_numpy(F.softmax(x * 2)) + 1
        z = F.binary(model(y.numpy()), prepared(src=y), "add")
        return torch.as_tensor(z).cos()

    fast = torch.compile(mixed, backend=backend)
    for rows in (4, 5, 6):
        x = torch.randn(rows, 8)
        assert_same(fast(x), mixed(x))
