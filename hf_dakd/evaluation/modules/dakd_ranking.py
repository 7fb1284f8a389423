import evaluate
import numpy as np
from datasets import Features, Sequence, Value

from hf_dakd.evaluation.measures import rank_of, ranking_measures


class DakdRanking(evaluate.Metric):
    """Top-1, MRR and recall at 30, from each query's ranked entry ids and the right id."""

    def _info(self) -> evaluate.MetricInfo:
        features = Features({"predictions": Sequence(Value("string")), "references": Value("string")})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list, references: list) -> dict[str, float]:
        return ranking_measures(np.array(list(map(rank_of, predictions, references))))
