"""The commands, their output and their exit status."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import primdnn as dnn
from primdnn.cli import table
from primdnn.cli.main import main
from primdnn.cli.runner import Run
from tests.api.cli.test_onednn_log import V1


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_info_as_a_module(monkeypatch):
    monkeypatch.setenv("PRIMDNN_NUM_THREADS", "3")
    text = subprocess.check_output([sys.executable, "-m", "primdnn", "info"], text=True)
    for part in (
        dnn.__version__,
        "3 (from PRIMDNN_NUM_THREADS)",
        "convolution",
        *dnn.Engine.isas(),
    ):
        assert part in text


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("conv --dir=FWD_B,BWD_D,BWD_WB --stag=abx,axb g2ic4oc6ih7kh3sh2", 6),
        ("conv --dt=u8:s8:u8 --attr-scales=wei:per_oc --attr-post-ops=sum+relu ic5oc7iw9kw3", 1),
        ("conv --alg=wino --dir FWD_B,BWD_D ic4oc4ih8kh3", 2),
        ("deconv --dir=FWD_I,BWD_D,BWD_W ic3oc4iw5ow12kw3sw2pw0", 3),
        ("pool --alg=max,avg_np --dir=FWD_D,BWD_D ic3ih7kh3sh2ph1", 4),
        ("matmul --dt=f32,bf16,u8:s8:s32 3x4x5:1x5x6", 3),
        ("ip --dir=FWD_B,BWD_WB ic3ih2oc5", 2),
        ("reorder --sdt=f32 --ddt=s8,f16 --dtag=aBx8b 2x9x3", 2),
    ],
)
def test_bench_checks_every_kind(run, line, count):
    status, out, err = run(f"bench {line} --check --json")
    results = json.loads(out)["results"]
    assert (status, err, len(results)) == (0, "", count)
    assert all(
        row["status"] == "ok" and row["ms"] > 0 and row["impl"] != "ref:any" for row in results
    )


def test_a_wrong_result_gives_status_1(run, monkeypatch):
    honest = Run.results

    def faulty(self):
        results = honest(self)
        results["dst"].flat[-1] += self.pd.impl_name != "ref:any"
        return results

    monkeypatch.setattr(Run, "results", faulty)
    status, out, _ = run("bench conv --check ic2oc2iw4kw3")
    assert status == 1 and "wrong: dst: 1 of 8 values differ; (1, 1, 1)" in out


def test_all_implementations_and_the_cap(run):
    _, out, _ = run(
        "bench conv --all-impls --time 0 --json --max-gflop 0.01 ic8oc8ih8kh3 ic999oc999ih99kh3"
    )
    *timed, skipped = json.loads(out)["results"]
    assert len({row["impl"] for row in timed}) == len(timed) > 1 and timed[-1]["impl"] == "ref:any"
    assert skipped["status"] == "skipped"


def test_names_stay_text_in_tables_and_charts(run):
    status, out, _ = run("bench ip --time 0 --plot out.svg ic1oc1n$\\frac$<b>\x1b[2J*3")
    assert status == 0 and "$\\frac$<b>\\x1b[2J" in out
    assert ElementTree.parse("out.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required"),
        ("info --check", "does not take '--check'"),
        ("info --threads 0", "threads is 0"),
        ("bench lrn ic1", "invalid choice"),
        ("bench conv", "no problem"),
        ("bench conv --mood=P ic1oc1iw3kw3", "no option '--mood=P'"),
        ("bench conv --engine=gpu ic1oc1iw3kw3", "'--engine=gpu' is not supported"),
        ("bench conv --impl=jit ic1oc1iw3kw3", "leave none of"),
        ("bench conv --stag=abcd ic1oc1iw3kw3", "names 4 axes"),
        ("bench conv --attr-post-ops=frob ic1oc1iw3kw3", "'frob'"),
        ("bench conv --alg=wino ic1oc1iw3kw1", "no implementation"),
        ("bench conv --time=-1 ic1oc1iw3kw3", "0 or more"),
        ("bench conv --plot a.doc ic1oc1iw3kw3", "must end in"),
        ("bench reorder 999999999x999999999", "too large"),
        ("replay absent.log", "absent.log: No such file"),
        ("replay .", "directory"),
    ],
)
def test_bad_input_gives_status_2_and_one_line(run, line, cause):
    status, _, err = run(line)
    assert status == 2 and cause in err and err.count("\n") == 1


def test_replay(run, tmp_path):
    line = f"onednn_verbose,v1,primitive,exec,{V1}"
    other = line.replace("convolution,", "zero_pad,")
    (tmp_path / "log").write_text("\r\n".join(["hello", line, other, line, other]), "utf-16")
    status, out, _ = run("replay log --time 0 --plot out.png")
    assert status == 0 and (tmp_path / "out.png").stat().st_size
    assert out.splitlines()[1].split()[:5] == [
        "convolution",
        "forward_training",
        V1.split(",")[-2],
        "2",
        "0.500",
    ]
    assert "run: 2. Not run: 2.\nlog:3: replay has no primitive 'zero_pad' (also line 5)" in out
    assert "50.0% of the log's time" in out and "another machine" in out
    report = json.loads(run("replay log --time 0 --json")[1])
    assert (report["coverage"], report["results"][0]["lines"]) == (0.5, [2, 4])
    assert [row["line"] for row in report["not_run"]] == [3, 5]
    for text, cause in ((other, "log:1: replay has no"), ("hello", "no execution found")):
        (tmp_path / "log").write_text(text)
        status, _, err = run("replay log")
        assert status == 2 and cause in err


def test_a_long_run_on_a_terminal_shows_a_bar_and_clears_it(capsys, monkeypatch):
    monkeypatch.setattr(table, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert list(table.progress("ab")) == ["a", "b"]
    err = capsys.readouterr().err
    assert "0/2" in err and err.endswith(" \r")


def test_a_problem_that_the_library_refuses_gets_its_file_and_line(run, tmp_path):
    (tmp_path / "outer").write_text("2x3:3x4\n--batch=inner")
    (tmp_path / "inner").write_text("# batches\n\n2x3x4:3x4x5")
    status, _, err = run("bench matmul --check --batch=outer")
    assert status == 2 and err.startswith("primdnn: inner:3: problem '2x3x4:3x4x5': ")


def test_benchdnns_own_command_line(run):
    status, out, _ = run("bench --mode=C --conv --skip-impl=direct,ref --json ic4oc4ih5kh3")
    (row,) = json.loads(out)["results"]
    assert status == 0 and row["checked"] and not row["impl"].startswith(("direct", "ref"))


@pytest.mark.parametrize("text", ["--dt=f64 ic1oc1", "--dt=f64,f32,bf16 ic1oc1"])
def test_skipped_problems_are_listed_and_do_not_fail_a_file(run, tmp_path, text):
    (tmp_path / "list").write_text(text)
    status, out, err = run("bench ip --time 0 --batch=list")
    assert (status, err) == (0, "") and "skipped: data type 'f64'" in out and "1 skipped" in out


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_replay_under_a_cap_on_memory(tmp_path):
    def replay(dims):
        pair = "src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0"
        line = f"onednn_verbose,exec,cpu,reorder,jit,undef,{pair},,,{dims},1\n"
        command = ["sh", "-c", 'ulimit -v 1048576; exec "$0" -m primdnn replay -', sys.executable]
        quiet = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PRIMDNN_NUM_THREADS": "2"}
        text = "\r" * 500_000 + line
        return subprocess.run(command, input=text, text=True, capture_output=True, env=quiet)

    if "LD_PRELOAD" in os.environ:
        pytest.skip("a sanitizer reserves more address space than the cap")
    assert replay("2x3").returncode == 0
    large = replay("16384x16384")
    assert large.returncode == 2 and "memory" in large.stderr and large.stderr.count("\n") == 1


def test_an_endless_line_is_refused(run, tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.write(b"text")
        file.truncate(1 << 31)
    status, _, err = run("replay log")
    assert status == 2 and "a line is over the limit" in err


def test_attributes_that_are_left_on_for_a_backward_pass_fail_no_file(run, tmp_path):
    (tmp_path / "list").write_text(
        "--dir=BWD_D,BWD_W --attr-post-ops=,add:f32:per_oc,add:f32:per_dim_023\n"
        "--attr-scales=,src:common:2 ic2oc3ih5kh3"
    )
    status, out, _ = run("bench conv --check --json --batch=list")
    summary = json.loads(out)["summary"]
    assert (status, summary["ok"], summary["skipped"]) == (0, 4, 8)
