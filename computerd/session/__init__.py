"""Sessions, their attempts and the actor that runs them. No other code changes a session."""
