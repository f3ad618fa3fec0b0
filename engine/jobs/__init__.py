"""Programs of jobs, the planners of copies and epilogues, and the instruction sets."""
