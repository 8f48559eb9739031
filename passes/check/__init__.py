"""Checks a final plan by running it beside its source, without the code that made the plan."""
