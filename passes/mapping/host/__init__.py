"""These modules plan the host's side of a region: its launches, copies, checks and cost."""
