"""The daemon as its clients and its operator meet it: the socket, access, budgets and telemetry."""
