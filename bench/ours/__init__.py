"""The measurements of computerd. Each is given a daemon of its own."""
