import evaluate
import numpy as np
from datasets import Features, Sequence, Value

from hf_dakd.evaluation.measures import classification_measures


class DakdClassification(evaluate.Metric):
    """Accuracy, AUC, F1 and calibration error, from a probability or a list of them for each row."""

    def _info(self) -> evaluate.MetricInfo:
        shapes = (Value("float64"), Sequence(Value("float64")))
        features = [Features({"predictions": shape, "references": Value("int64")}) for shape in shapes]
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list, references: list, threshold: float = 0.5) -> dict[str, float]:
        return classification_measures(np.array(predictions), np.array(references), threshold)
