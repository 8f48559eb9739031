"""Programs written as simulation codes are, timed as whole processes with default flags."""
