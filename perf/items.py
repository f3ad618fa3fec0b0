"""Print how many independent items each of ResNet-50's convolutions has on an engine of 64 threads.

python -m perf.items
"""

import primdnn as dnn
from primdnn.cli.runner import describe

from .suites import SUITES
from .versus import label

THREADS = 64


def main() -> None:
    """One line a layer, with each job's kernel and item count."""
    engine = dnn.Engine(threads=THREADS)
    for problem in SUITES["resnet50"].problems:
        pd = dnn.PrimitiveDesc(engine, *describe(problem))
        jobs = pd.selection.program.jobs
        print(f"{label(problem):26}", ", ".join(f"{job.name} {job.items}" for job in jobs))


if __name__ == "__main__":
    main()
