"""The front end behind `dnn.compile`: it runs a Python function on tensors that only record."""
