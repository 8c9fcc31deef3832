"""From the caller's objects to memory, and from results back to objects of the same library."""
