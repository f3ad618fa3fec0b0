"""The `primdnn` command: its arguments and its exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import primdnn as dnn
from primdnn.engine.errors import printable

from . import bench, info, replay, run
from .benchdnn import OPTIONS
from .plot import check_plot
from .problem import InputError, parse_float, quote

_BENCH_HELP = """\
problems, in benchdnn's notation:
  conv, deconv   mb1ic64ih56oc64kh3ph1    g: groups; i, o, k, s, p, d per axis d, h, w
  pool           mb1ic64ih112kh3sh2ph1
  ip             mb8ic2048oc1000
  matmul         12x128x64:12x64x128
  reorder        8x64x56x56

benchdnn's options, which hold for the problems after them; a,b runs both:
  --batch=FILE   read more options and problems      --reset  forget the options
  --mb=N         replace each problem's batch        --dt=f32 | bf16 | u8:s8:u8 | ...
  --dir=FWD_B | FWD_D | FWD_I | BWD_D | BWD_W | BWD_WB
  --alg=auto | direct | wino, or for pool max | avg_p | avg_np
  --stag= --wtag= --dtag=any | abx | axb | nChw16c | ...
  --attr-post-ops=sum+relu       --attr-scales=src:common+wei:per_oc
  --attr-zero-points=src:common  --bia-dt=f32        --sdt= --ddt= (reorder)
  --mode=C | P   check, or only time                 --cfg=u8s8u8  an older --dt
  --match=REGEX  only the problems that match        --impl= --skip-impl=NAME,...
An option that primdnn cannot honour skips its problems, and the table says why.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _amount(text: str) -> float:
    try:
        if (value := parse_float(text, "it")) >= 0:
            return value
    except InputError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number of 0 or more, not {quote(text)}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="primdnn",
        description="Deep-learning primitives for CPUs.",
        epilog="Exit status: 0, or 1 for a wrong result, or 2 for bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"primdnn {dnn.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {}
    for name, action, text in (
        ("info", info.run, "show the CPU, the threads and the implementations"),
        ("run", run.run, "run and time an ONNX file"),
        ("bench", bench.run, "time and check problems in benchdnn's notation"),
        ("replay", replay.run, "run the executions in an ONEDNN_VERBOSE log"),
    ):
        command = parsers[name] = commands.add_parser(
            name,
            help=text,
            description=text[0].upper() + text[1:] + ".",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.set_defaults(run=action, plot=None)
        command.add_argument("--json", action="store_true", help="print JSON instead of tables")
        command.add_argument("--threads", type=int, metavar="N", help="how many threads to use")
        command.add_argument("--isa", help="cap the instruction set, as in avx2")
        if name != "info":
            command.add_argument("--plot", type=Path, metavar="FILE", help="also draw a chart")
            command.add_argument("--time", type=_amount, metavar="SECONDS", help="time to measure")
    command = parsers["bench"]
    command.usage, command.epilog = "primdnn bench KIND [options] PROBLEM...", _BENCH_HELP
    command.add_argument("kind", choices=list(OPTIONS), metavar="KIND", help=", ".join(OPTIONS))
    command.add_argument("--check", action="store_true", help="compare with the reference")
    command.add_argument("--all-impls", action="store_true", help="run every implementation")
    command.add_argument("--max-gflop", type=_amount, metavar="N", help="skip larger problems")
    parsers["replay"].add_argument("log", type=Path, metavar="LOG", help="a file, or - for stdin")
    _add_run_arguments(parsers["run"])
    return parser


def _add_run_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=Path, metavar="MODEL.onnx")
    for option, value, text in (
        ("--input", "NAME=FILE.npy", "read an input; any other is made up from a seed"),
        ("--shape", "NAME=1x3x224x224", "the shape of an input that is made up"),
    ):
        command.add_argument(option, action="append", default=[], metavar=value, help=text)
    command.add_argument("--output", type=Path, metavar="FILE.npz", help="save the outputs")
    command.add_argument("--profile", action="store_true", help="show each step's time")
    command.add_argument("--compare", action="store_true", help="run it on ONNX Runtime too")


def _kind_first(argv: Sequence[str]) -> list[str]:
    """benchdnn names the kind as an option, such as `--conv`, anywhere before the problems."""
    words = list(argv)
    if words[:1] == ["bench"] and not any(word in OPTIONS for word in words):
        words[1:1] = [word[2:] for word in words if word in {f"--{kind}" for kind in OPTIONS}][:1]
    return words


def _run(argv: Sequence[str] | None) -> int:
    parser = _parser()
    args, words = parser.parse_known_args(_kind_first(sys.argv[1:] if argv is None else argv))
    if words and args.command != "bench":
        parser.error(f"{args.command} does not take {quote(words[0])}")
    args.words = words
    if args.plot:
        check_plot(args.plot)
    return int(args.run(args, dnn.Engine(threads=args.threads, isa=args.isa)))


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return 0, or 1 for a wrong result, or 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(argv)
        sys.stdout.flush()
    except (InputError, dnn.Error) as error:
        print(f"primdnn: {printable(str(error))}", file=sys.stderr)
        return 2
    except MemoryError:
        print("primdnn: out of memory", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
