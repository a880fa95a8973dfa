"""A host module that configures `logging` as it is imported, as Django's settings do."""

import logging.config

logging.config.dictConfig({"version": 1})
functions = {"one": lambda: 1}
