"""Load any teacher, score the rows once, and weigh what it says."""
