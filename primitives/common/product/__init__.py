"""What convolution, matmul and inner product share: packed weights and the GEMM planner."""
