"""Losses, arguments, the table of methods and the trainer."""
