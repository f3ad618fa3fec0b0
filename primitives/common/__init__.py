"""What several primitives share: windows, gradients, dense grids and the planning of products."""
