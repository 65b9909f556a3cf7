"""One function per use case: authorise, validate, then store the spec and its operation together."""
