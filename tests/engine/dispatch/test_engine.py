import os

import pytest

import primdnn as dnn
from primdnn.engine.jobs import cpu


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch):
    for name in ("PRIMDNN_NUM_THREADS", "OMP_NUM_THREADS", "PRIMDNN_MAX_ISA"):
        monkeypatch.delenv(name, raising=False)


def test_defaults_and_settings():
    isas = dnn.Engine.isas()
    assert (dnn.Engine().kind, dnn.Engine().isa, isas[0]) == ("cpu", isas[-1], "generic")
    assert [dnn.Engine(isa=isa).isa for isa in isas] == isas
    engine = dnn.Engine("cpu", threads=5)
    assert [dnn.Stream(engine, threads=n).threads for n in (None, 2, 9)] == [5, 2, 5]


def test_what_this_machine_lacks_is_unimplemented():
    for settings in ({"kind": "gpu"}, {"isa": "avx2" if "neon" in dnn.Engine.isas() else "neon"}):
        with pytest.raises(dnn.UnimplementedError, match=next(iter(settings.values()))):
            dnn.Engine(**settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [("threads", 0), ("threads", 1025), ("threads", 2.0), ("threads", True), ("isa", "mmx")],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(dnn.InvalidArgumentsError, match=f"{name} is {value!r}"):
        dnn.Engine(**{name: value})


def test_the_environment(monkeypatch):
    usual = dnn.Engine().threads
    for name, value, threads in [
        ("OMP_NUM_THREADS", "many", usual),
        ("OMP_NUM_THREADS", "6,2", 6),
        ("PRIMDNN_NUM_THREADS", "", 6),
        ("PRIMDNN_NUM_THREADS", " 7 ", 7),
    ]:
        monkeypatch.setenv(name, value)
        assert (dnn.Engine().threads, dnn.Engine(threads=3).threads) == (threads, 3)
    monkeypatch.setenv("PRIMDNN_MAX_ISA", "Generic")
    best = dnn.Engine.isas()[-1]
    assert (dnn.Engine().isa, dnn.Engine(isa=best).isa) == ("generic", best)


@pytest.mark.parametrize("name", ["PRIMDNN_NUM_THREADS", "PRIMDNN_MAX_ISA"])
@pytest.mark.parametrize("value", ["0", "-1", "two", "²"])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(dnn.InvalidArgumentsError, match=f"{name} is '{value}'"):
        dnn.Engine()


V1 = {"cpu,cpuacct/job/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "390000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        ("0::/", {"cpu.max": "5 0"}, 8),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "400000 100000"}, 2),
        ("0::/seen/from/outside", {"cpu.max": "400000 100000"}, 4),
        ("3:memory:/\n2:cpu,cpuacct:/job", V1 | {"cpu,cpuacct/job/cpu.cfs_quota_us": "250000"}, 2),
        ("2:cpu,cpuacct:/job", V1 | {"cpu,cpuacct/job/cpu.cfs_quota_us": "-1"}, 8),
        ("nonsense", {}, 8),
    ],
)
def test_threads_are_the_lesser_of_affinity_and_quota(
    monkeypatch, tmp_path, membership, files, threads
):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    quotas = cpu.cgroup_quotas
    monkeypatch.setattr(cpu, "cgroup_quotas", lambda *_: quotas(tmp_path / "membership", tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert dnn.Engine().threads == threads
