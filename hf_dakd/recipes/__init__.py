"""The jobs that users run. Only this package knows every stage."""
