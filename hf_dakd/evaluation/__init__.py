"""Metrics, calibration, significance, plots and the model card."""
