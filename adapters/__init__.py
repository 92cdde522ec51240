"""One small module per library, each turning its models into a `BaseModel`."""
