"""What to compute: descriptors, attributes and checked problems."""
