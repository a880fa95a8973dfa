"""One thin file for each interface of the schema, which specifies what each method means."""
