"""The front end for `torch.compile`, which builds graphs from ATen operators."""
