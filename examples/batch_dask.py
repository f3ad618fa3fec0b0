"""Classify a folder of images with ResNet-50 on a Dask cluster.

    python examples/batch_dask.py FOLDER [--scheduler ADDRESS | --workers N] > labels.csv

Workers need primdnn with its `dask` extra, but not the folder: each image travels as bytes.
The exit status is 1 if an image could not be classified.
"""

import argparse
import csv
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, Future, LocalCluster, WorkerPlugin, as_completed, get_worker
from PIL import Image, UnidentifiedImageError

import primdnn as dnn
import resnet50
import resnet50_data

Model = Callable[[], tuple[resnet50_data.Weights, list[str]]]


class Result(NamedTuple):
    """An image's likeliest label, or why it has none."""

    label: str = ""
    probability: float | None = None
    error: str = ""


class Classifier(WorkerPlugin):  # type: ignore[misc]
    """The network on one worker. A worker that joins late or restarts builds its own."""

    name = "resnet50"

    def __init__(self, model: Model) -> None:
        self.model = model

    def setup(self, worker: object) -> None:
        """Leave the building to the first task, since this runs on the worker's event loop."""
        self.lock = threading.Lock()
        self.network: dnn.Model | None = None

    def classify(self, data: bytes, threads: int) -> Result:
        """The worker's tasks take turns on one network, which uses as many threads as it has."""
        try:
            image = resnet50_data.preprocess(Image.open(io.BytesIO(data)))
        except UnidentifiedImageError:
            return Result(error="not an image")
        except Exception as error:  # decoders raise many types for a damaged file
            return Result(error=f"unreadable image: {error}")
        with self.lock:
            if self.network is None:
                weights, self.labels = self.model()
                self.network = resnet50.network(weights, engine=dnn.Engine(threads=threads))
            logits = self.network(image[None])[0]
        return Result(*resnet50_data.top_labels(logits, self.labels)[0])


def classify(data: bytes) -> tuple[Any, ...]:
    """The task. It names nothing of the examples, so that their code travels only once."""
    worker = get_worker()
    return tuple(worker.plugins["resnet50"].classify(data, worker.state.nthreads))


def classify_files(
    client: Client, paths: list[Path], model: Model
) -> Iterator[tuple[Path, Result]]:
    """Yield each file's result as it arrives. Dask reruns the tasks of a worker that dies."""
    for module in (
        resnet50,
        resnet50_data,
        sys.modules[__name__],
    ):  # workers do not have the examples
        cloudpickle.register_pickle_by_value(module)
    client.register_plugin(Classifier(model))
    waiting = iter(paths)
    running: dict[Future, Path] = {}
    finished = as_completed()
    # A few tasks per thread keep the cluster busy without reading the whole folder into memory.
    in_flight = 4 * max(1, sum(client.nthreads().values()))
    while True:
        while len(running) < in_flight and (path := next(waiting, None)):
            try:
                future = client.submit(classify, path.read_bytes(), pure=False)
            except OSError as error:
                yield path, Result(error=f"unreadable file: {error.strerror}")
            else:
                running[future] = path
                finished.add(future)
        if not running:
            return
        future = next(finished)
        try:
            result = Result(*future.result())
        except Exception as error:  # such as an image that kills every worker that tries it
            result = Result(error=f"{type(error).__name__}: {error}")
        yield running.pop(future), result


def as_cell(text: str) -> str:
    """Keep a spreadsheet from running a file's name as a formula."""
    return f"./{text}" if text.startswith(tuple("=+-@\t\r")) else text


def main() -> int:
    """Write a CSV row per file to standard output."""
    parser = argparse.ArgumentParser(description="Classify a folder of images on a Dask cluster.")
    parser.add_argument("folder", type=Path)
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="default: start a local cluster")
    cluster.add_argument("--workers", type=int, metavar="N", help="size of the local cluster")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="the model, on each worker")
    args = parser.parse_args()
    paths = sorted(p for p in args.folder.rglob("*") if not p.is_dir() and p.name[0] != ".")
    if not paths:
        parser.error(f"{args.folder} is not a folder with files in it")
    if args.workers is not None and args.workers < 1:
        parser.error(f"--workers must be at least 1, not {args.workers}")

    model = partial(resnet50_data.load_model, args.model)
    failures = 0
    with ExitStack() as stack:
        try:
            if not args.scheduler:
                model()  # download once, and fail here rather than on every worker
                local = LocalCluster(n_workers=args.workers, dashboard_address=None)
                args.scheduler = stack.enter_context(local)
            client = stack.enter_context(Client(args.scheduler))
            if not client.nthreads():
                print("Waiting for a worker to join the cluster...", file=sys.stderr)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        output = csv.writer(sys.stdout, lineterminator="\n")
        output.writerow(("file", *Result._fields))
        for path, (label, probability, failure) in classify_files(client, paths, model):
            name = str(path.relative_to(args.folder)).encode(errors="backslashreplace").decode()
            output.writerow((as_cell(name), label, probability and round(probability, 4), failure))
            sys.stdout.flush()
            failures += bool(failure)
    print(f"{len(paths) - failures} classified, {failures} failed", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
