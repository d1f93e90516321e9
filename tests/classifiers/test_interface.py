"""A second kind of classifier, and a model without a validation fold, go through the whole product."""

import dataclasses

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import vivit_tackle
from tests.driving import REFERENCE
from vivit_tackle.classifiers.interface import Fit, Reasons
from vivit_tackle.scoring.protocol import Epoch
from vivit_tackle.sheets.ranking import read_ranking
from vivit_tackle.training import learners
from vivit_tackle.weights import kinds, model_folder


@dataclasses.dataclass
class Linear:
    """A weight for each pixel's yellowness at contact, which is the helmet's colour."""

    kind = "linear"
    params: dict

    def describe(self):
        return {"pixels": len(self.params["weights"])}

    @classmethod
    def restore(cls, description, read):
        return cls(read({"weights": np.zeros(description["pixels"], np.float32)}))

    def check(self, shape):
        assert shape[1] * shape[2] == len(self.params["weights"])

    @staticmethod
    def embed(sights):
        clips = np.stack([sight.clip for sight in sights])
        return (clips[:, 1].astype(np.float32) @ [1, 1, -2] / 255).reshape(len(clips), -1)

    def logits(self, sights):
        return np.outer(self.embed(sights) @ self.params["weights"], [0, 1])

    def reasons(self, sight, points):
        return Reasons(self.logits([sight])[0], (self.params["weights"] * self.embed([sight])).reshape(1, 48, 48))

    def traits(self, sight):
        return {}


@dataclasses.dataclass
class LinearLearner:
    task: object

    def warm_up(self):
        pass

    def fit(self, is_stopping):
        parts = self.task.partition
        train, validation = (list(map(self.task.sight, part.tolist())) for part in (parts.train, parts.validation))
        line = LogisticRegression(fit_intercept=False).fit(Linear.embed(train), self.task.labels[parts.train])
        fitted = Linear({"weights": line.coef_[0].astype(np.float32)})
        epoch = Epoch([0.0], 1.0, 0.0, {"macro_f1": 0.0}, fitted.logits(validation).tolist(), [])
        return Fit(fitted, [epoch], len(train), 0, "float32")


def test_a_second_kind_needs_only_its_two_entries(study, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, Linear.kind, Linear)
    monkeypatch.setattr(learners, "learners_for", lambda settings, load: learners.Learners(LinearLearner))
    inputs = {"labels": study.labels, "videos": study.videos}
    run = vivit_tackle.train(config="run_orig:tiny", overrides={"num_folds": 2}, workdir=study.workdir, **inputs)
    assert run.held_out["roc_auc"] > 0.9
    assert vivit_tackle.evaluate(checkpoint=run.folder, **inputs).metrics["roc_auc"] > 0.9
    inputs["videos"] /= "drill_001.mp4"
    [tackle] = vivit_tackle.predict(checkpoint=run.folder, out=study.workdir / "ranked.csv", explain=True, **inputs)
    assert (study.workdir / tackle.explanation).is_file()

    monkeypatch.delitem(kinds.KINDS, Linear.kind)
    with pytest.raises(vivit_tackle.InputError, match="unknown kind of model, linear"):
        vivit_tackle.load_model(run.folder)


def test_a_model_with_no_held_out_clips_ranks_and_says_that_its_errors_are_unknown(trained, tmp_path):
    fold = vivit_tackle.load_model(trained.workdir / "run_15" / "fold_0")
    model_folder.save_model(type(fold)(fold.members, fold.training), tmp_path / "model")
    inputs = {"checkpoint": tmp_path / "model", "labels": trained.labels, "videos": trained.videos / "drill_001.mp4"}
    vivit_tackle.predict(out=tmp_path / "ranked.csv", **inputs)
    ranking = read_ranking(tmp_path / "ranked.csv")
    assert (ranking[0].prob_risky > 0, ranking[0].calibrated_risk) == (True, None)
    assert "not known" in str(ranking.reliability)
    with pytest.raises(vivit_tackle.InputError, match="no held-out clips"):
        vivit_tackle.predict(recall=0.9, **inputs)


def test_a_vivits_features_are_what_its_head_reads():
    model, expected = vivit_tackle.load_model(REFERENCE / "scenic"), np.load(REFERENCE / "expected.npz")
    head = model.members[0].params["output_projection"]
    np.testing.assert_allclose(
        model.embed(expected["clips"]) @ head["kernel"] + head["bias"], expected["logits"], atol=1e-4
    )
