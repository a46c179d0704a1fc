import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import ddecon
from ddecon.sklearn import Deconfounder


def test_random_labels_are_predicted_at_chance():
    scores = []
    for seed in range(6):
        values = ddecon.simulate_cohort(80, 600, factors=5, seed=seed).values.T
        labels = np.random.default_rng(100 + seed).permutation(80) % 2
        scores += [*cross_val_score(make_pipeline(Deconfounder(5), LogisticRegression()), values, labels, cv=4)]
    assert abs(np.mean(scores) - 0.5) < 0.06


def test_a_batch_that_follows_the_label_only_in_training_does_not_mislead():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    batch = np.where(random.random(400) < np.where(np.arange(400) < 100, 0.9, 0.5), labels, 1 - labels)
    effects = random.normal(0, 0.5, 1000) * (np.arange(1000) < 100)
    values = np.outer(labels, effects) + np.outer(batch, random.normal(size=1000)) + random.normal(size=(400, 1000))
    plain, cleaned = (
        model.fit(values[:100], labels[:100]).score(values[100:], labels[100:])
        for model in (LogisticRegression(), make_pipeline(Deconfounder(), LogisticRegression()))
    )
    assert cleaned > plain + 0.1


def test_frames_counts_and_measurements():
    y = ddecon.simulate_cohort(60, 300, binary=False)
    counts = pd.DataFrame(np.random.default_rng(0).poisson(2 ** (y.values.T / 4 + 7))).add_prefix("gene ")
    step = clone(Deconfounder(n_factors=2)).set_output(transform="pandas").fit(counts[:50], y["x"].values[:50])
    clean = step.transform(counts)
    assert clean.columns.equals(counts.columns) and step.fit_.attrs["transform"] == "logcpm"
    assert_allclose(step.transform(counts[59:]), clean[59:])
    assert Ridge().fit(clean[:50], y["x"][:50]).score(clean[50:], y["x"][50:]) > 0.5
