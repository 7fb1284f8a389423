"""`evaluate` modules, loaded by `hf_dakd.evaluation.metrics.load_metric`."""
