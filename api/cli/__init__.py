"""The command line, and oneDNN's notations that it reads."""
