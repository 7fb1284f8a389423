"""Losses, arguments, new students and the trainer."""
