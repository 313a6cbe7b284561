"""Training and evaluation, as components of the bundle configs."""
