"""Bundle configs: their settings, and the trained model that they become."""
