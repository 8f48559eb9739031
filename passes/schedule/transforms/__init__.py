"""These transformations change a model or a schedule to free more parallelism."""
