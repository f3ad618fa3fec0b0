"""The parameters that all of pooling's kernels share."""

from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.memory_desc import axis_order, dense
from primdnn.primitives.common.window import as_3d, struct_5d
from primdnn.primitives.pooling.descriptor import PoolingProblem


def dequantizes_first(problem: PoolingProblem) -> bool:
    """Kernels take one scale and one zero point, for integers. Anything else costs a pass."""
    axes = [arg.axes for arg in problem.quantization.values() if arg.tensor == "src"]
    return any(axes) or (bool(axes) and not problem.args["src"].dtype.is_integer)


def pooling_params(problem: PoolingProblem, program: Program) -> dict[str, Any]:
    """The fields that every kernel takes. Adds the job that dequantizes `src`, if one must."""
    src, dst = program.tensors[problem.src], program.tensors[problem.dst]
    params: dict[str, Any] = {
        "algorithm": getattr(lib, f"POOLING_{problem.algorithm.upper()}"),
        "windows": as_3d(problem.windows),
        "is_adaptive": problem.is_adaptive,
        "dst": struct_5d(dst),
    }
    if dequantizes_first(problem) and src.desc.size:
        real = program.book_tensor("real src", dense(src.dims, F32, axis_order(src.desc)))
        epilogue = Epilogue(real)
        epilogue.dequantize(problem, program, "src")
        epilogue.add_map(program, src)
        src = real
    elif not dequantizes_first(problem):
        params |= {name: program.ref(name) for name in ("src_scale", "src_zero_point")}
    if "workspace" in program.tensors:
        params["workspace"] = struct_5d(program.tensors["workspace"])
    return params | {"src": struct_5d(src), "src_reach": src.desc.nbytes - src.desc.origin}
