import evaluate
import numpy as np
from datasets import Features, Value

from hf_dakd.evaluation.measures import regression_measures


class DakdRegression(evaluate.Metric):
    """Pearson correlation and root mean squared error."""

    def _info(self) -> evaluate.MetricInfo:
        features = Features({"predictions": Value("float64"), "references": Value("float64")})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        return regression_measures(np.array(predictions), np.array(references))
