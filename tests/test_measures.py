"""The measures agree with scikit-learn's, with ties and missing classes too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from hf_dakd import DAKDError
from hf_dakd.evaluation.measures import classification_measures, regression_measures


@given(st.integers(0, 10_000), st.integers(2, 30))
def test_two_classes(seed, rows):
    generator = np.random.default_rng(seed)
    scores, truth = generator.integers(5, size=rows) / 4, np.array([0, 1, *generator.integers(2, size=rows - 2)])
    measures = classification_measures(scores, truth, threshold=0.8)
    assert measures["auc"] == pytest.approx(roc_auc_score(truth, scores))
    assert measures["f1"] == pytest.approx(f1_score(truth, scores >= 0.8))


@given(st.integers(0, 10_000), st.integers(2, 12))
def test_several_classes(seed, rows):
    generator = np.random.default_rng(seed)
    scores, truth = generator.dirichlet(np.ones(5), rows), np.array([0, 1, *generator.integers(4, size=rows - 2)])
    measures = classification_measures(scores, truth)
    areas = [roc_auc_score(truth == label, scores[:, label]) for label in set(truth)]
    assert measures["auc"] == pytest.approx(np.mean(areas))
    assert measures["f1"] == pytest.approx(f1_score(truth, scores.argmax(1), average="macro"))


@pytest.mark.parametrize("measures", [classification_measures, regression_measures])
@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_scores_that_are_not_finite_are_refused(measures, broken):
    with pytest.raises(DAKDError, match="1 of the scores to measure are not finite"):
        measures(np.array([0.2, broken, 0.9]), np.array([0, 0, 1]))
