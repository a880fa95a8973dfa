"""Values and records: what processes say to each other, and what the log stores. No I/O."""
