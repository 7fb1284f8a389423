"""Scores, metrics, calibration, significance and a run's report."""
