"""Classify a folder of images with ResNet-50 on a Dask cluster.

    python examples/batch_dask.py FOLDER [--scheduler ADDRESS | --workers N] > labels.csv

Workers need primdnn with its `dask` extra, but no files: the model and the images are sent to them.
The exit status is 1 if an image could not be classified.
"""

import argparse
import csv
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, Future, LocalCluster, WorkerPlugin, as_completed, get_worker
from PIL import Image, UnidentifiedImageError

import primdnn as dnn
import resnet50
import resnet50_data


class Result(NamedTuple):
    """An image's likeliest label, or why it has none."""

    label: str = ""
    probability: float | None = None
    error: str = ""


class Classifier(WorkerPlugin):  # type: ignore[misc]
    """Dask pickles it for each worker, even one that joins late or restarts.

    The model travels as its source, and the worker packs the weights for its own CPU.
    """

    name = "resnet50"

    def __init__(self, model: dnn.Model, labels: list[str]) -> None:
        self.model, self.labels = model, labels

    def classify(self, data: bytes) -> Result:
        """All of a worker's threads call its one model at once."""
        try:
            image = resnet50_data.preprocess(Image.open(io.BytesIO(data)))
        except UnidentifiedImageError:
            return Result(error="not an image")
        except Exception as error:  # decoders raise many types for a damaged file
            return Result(error=f"unreadable image: {error}")
        return Result(*resnet50_data.top_labels(self.model(image[None])[0], self.labels)[0])


def load_classifier(folder: Path | None = None) -> Classifier:
    """The weights are read into memory here, so that they travel with the model."""
    read, labels = resnet50_data.load_model(folder)
    layers = [resnet50_data.STEM, *chain(*resnet50_data.bottlenecks()), resnet50_data.CLASSIFIER]
    arrays = {layer.name: read(layer) for layer in layers if layer}
    # Dask gives each core a task, so a call takes one thread.
    model = resnet50.network(lambda layer: arrays[layer.name], engine=dnn.Engine(threads=1))
    return Classifier(model, labels)


def classify(data: bytes) -> tuple[Any, ...]:
    """The task. It names nothing of the examples, so that their code travels only once."""
    return tuple(get_worker().plugins["resnet50"].classify(data))


def classify_files(
    client: Client, paths: list[Path], classifier: Classifier
) -> Iterator[tuple[Path, Result]]:
    """Yield each file's result as it arrives. Dask reruns the tasks of a worker that dies."""
    # Workers do not have the examples.
    for module in (resnet50, resnet50_data, sys.modules[__name__]):
        cloudpickle.register_pickle_by_value(module)
    client.register_plugin(classifier)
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
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="a local copy of the model")
    args = parser.parse_args()
    paths = sorted(p for p in args.folder.rglob("*") if not p.is_dir() and p.name[0] != ".")
    if not paths:
        parser.error(f"{args.folder} is not a folder with files in it")
    if args.workers is not None and args.workers < 1:
        parser.error(f"--workers must be at least 1, not {args.workers}")

    failures = 0
    with ExitStack() as stack:
        try:
            classifier = load_classifier(args.model)
            if not args.scheduler:
                local = LocalCluster(n_workers=args.workers, dashboard_address=None)
                args.scheduler = stack.enter_context(local)
            client = stack.enter_context(Client(args.scheduler))
            if not client.nthreads():
                print("Waiting for a worker to join the cluster...", file=sys.stderr)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        output = csv.writer(sys.stdout, lineterminator="\n")
        output.writerow(("file", *Result._fields))
        for path, (label, probability, failure) in classify_files(client, paths, classifier):
            name = str(path.relative_to(args.folder)).encode(errors="backslashreplace").decode()
            output.writerow((as_cell(name), label, probability and round(probability, 4), failure))
            sys.stdout.flush()
            failures += bool(failure)
    print(f"{len(paths) - failures} classified, {failures} failed", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
