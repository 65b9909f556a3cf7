"""One function per use case: authorise, validate, then store the wish and its operation together."""
