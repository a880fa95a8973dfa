"""The bridge, and what is behind it: files, imports and the network."""
