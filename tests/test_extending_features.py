"""An input kind is added as docs/contributing.md says."""

import numpy as np
import pandas as pd

import comes_nb as cn
from comes_nb.features.featurizer import KINDS, Featurizer


def test_an_input_kind_can_be_added_as_the_manual_says(monkeypatch, tmp_path):
    class Bases(Featurizer):
        """Counts the four letters of a column of DNA."""

        kind = "dna"

        def __init__(self, width=4):
            self.width = width

        @staticmethod
        def takes(data):
            return data.frame is not None and list(data.frame) == ["dna"]

        @classmethod
        def fit(cls, data, choices):
            featurizer = cls()
            return featurizer, featurizer.transform(data, choices)

        def transform(self, data, choices):
            return np.array([[row.count(base) for base in "ACGT"] for row in data.frame.dna], float)

    monkeypatch.setitem(KINDS, "dna", Bases)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dna": ["".join(rng.choice(list("ACGT"), 30)) for _ in range(200)]})
    rich = np.array([[row.count("A") > 7, row.count("G") > 7] for row in table.dna])
    model = cn.ComesClassifier(learner="kernel", random_state=0)
    model.fit(table[:150], rich[:150]).save(tmp_path / "model")
    loaded = cn.load_model(tmp_path / "model")
    assert isinstance(loaded.featurizer_, Bases)
    assert (loaded.predict(table[150:]) == rich[150:]).mean() > 0.9
