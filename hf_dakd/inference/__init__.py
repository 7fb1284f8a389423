"""`Matcher` and `FAQ`, which run without torch."""
