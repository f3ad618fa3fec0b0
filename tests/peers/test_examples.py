"""The examples, on their real models and data."""

import csv
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import skimage.data
from distributed import Client, LocalCluster
from PIL import Image

import batch_dask
import minilm
import resnet50
import train_digits
from checkpoint import Checkpoint
from perf.models import minilm_onnx

EXAMPLES = Path(resnet50.__file__).parent


def run(name, *args, **environment):
    command = [sys.executable, EXAMPLES / name, *args]
    env = os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=180)


def labels_in(output):
    return {label: float(p) for p, label in re.findall(r"(?m)^ (0\.\d+)  ([^,\n]+)", output)}


def test_a_compiled_pytorch_module_learns_the_digits():
    result = run("train_torch.py", OMP_NUM_THREADS="1")
    found = re.search(r"accuracy ([\d.]+)%.*differs by ([\d.e+-]+)", result.stdout)
    assert found and float(found[1]) > 95 and float(found[2]) < 1e-3, result.stderr


def test_resnet50_gives_pytorchs_probabilities():
    result = run("resnet50.py")
    expected = {"Egyptian cat": 0.498, "tabby": 0.249, "tiger cat": 0.225}
    assert labels_in(result.stdout) == pytest.approx(expected, abs=0.002), result.stderr
    assert "convolution" in result.stdout and "ref:any" not in result.stdout


@pytest.mark.parametrize("dtype", ["int8", "bf16"])
def test_resnet50_keeps_its_top_label(dtype):
    result = run("resnet50.py", "--dtype", dtype)
    assert list(labels_in(result.stdout))[:1] == ["Egyptian cat"], result.stderr
    assert "ref:any" not in result.stdout


def test_resnet50_without_a_network_or_an_image(tmp_path):
    result = run("resnet50.py", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "no network" in result.stdout and "Latency" in result.stdout
    assert not labels_in(result.stdout)
    result = run("resnet50.py", __file__)
    assert result.returncode == 2 and "cannot read" in result.stderr


def test_minilm_matches_onnx_runtime_at_any_length():
    files = Checkpoint(minilm.MODEL)
    embed, tokenizer = partial(minilm.embed, minilm.encoder(files)), files.tokenizer()
    session = onnxruntime.InferenceSession(minilm_onnx())
    for text in ("", minilm.QUERY, *minilm.SENTENCES, "one two three " * 170):
        ids = np.array([tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        expected = session.run(None, feed)[0][0].mean(axis=0)
        assert embed(ids[0]) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)
    assert ids.size == 512
    twice = tokenizer.encode("one two three " * 340).ids
    assert embed(twice) == pytest.approx(embed(ids[0]), abs=1e-6)


def test_minilm_ranks():
    lines = run("minilm.py", "a pet", "interest rates rose", "my dog").stdout.splitlines()
    assert [line[8:] for line in lines[2:4]] == ["my dog", "interest rates rose"]


def test_the_onnx_example_pairs_the_questions_about_passwords():
    result = run("duplicates_onnx.py", "--explain")
    assert result.stdout.splitlines()[0].count("password") == 2, result.stderr
    assert "Fell back: nothing" in result.stdout


def test_training_reaches_97_percent():
    *_, (_, accuracy) = train_digits.train(epochs=12, seed=0)
    assert accuracy >= 0.97


@pytest.fixture
def photos(tmp_path):
    for index in range(12):
        Image.fromarray(skimage.data.chelsea()).save(tmp_path / f"cat{index}.png")
    (tmp_path / "=notes.txt").write_text("no image")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cat0.png").read_bytes()[:999])
    return tmp_path


@pytest.fixture(params=["its own", "another's"])
def cluster_options(request):
    """Another's cluster has a worker that cannot import the examples."""
    if request.param == "its own":
        yield "--workers", "1"
        return
    with LocalCluster(n_workers=0, dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        command = ["-m", "dask", "worker", address, "--no-nanny", "--no-dashboard"]
        with subprocess.Popen([sys.executable, *command, "--host", "127.0.0.1"]) as worker:
            try:
                cluster.wait_for_workers(1, timeout=60)
                yield "--scheduler", address
            finally:
                worker.kill()


def test_dask_reports_unreadable_images_and_keeps_the_rest(photos, cluster_options):
    result = run("batch_dask.py", photos, *cluster_options)
    rows = {row["file"]: row for row in csv.DictReader(result.stdout.splitlines())}
    assert result.returncode == 1 and "12 classified, 2 failed" in result.stderr
    assert rows.pop("./=notes.txt")["error"] == "not an image"
    assert "truncated" in rows.pop("cut.png")["error"]
    assert [row["label"] for row in rows.values()] == ["Egyptian cat"] * 12


def test_dask_survives_a_killed_worker(photos):
    def model_threads(dask_worker):
        return dask_worker.plugins["resnet50"].model.engine.threads

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster.scheduler_address) as client:
        paths = sorted(photos.glob("cat*"))
        results = batch_dask.classify_files(client, paths, batch_dask.load_classifier())
        found = [next(results)]
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        found += results
        assert set(client.run(model_threads, on_error="ignore").values()) - {None} == {1}
    assert sorted(path for path, _ in found) == paths
    assert {(result.label, result.error) for _, result in found} == {("Egyptian cat", "")}
