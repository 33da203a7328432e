"""Ways to make checks pass that leave their commands alone: settings, hooks, skips and thresholds."""
