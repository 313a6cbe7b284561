"""Running a trained model over a clinic's files."""
