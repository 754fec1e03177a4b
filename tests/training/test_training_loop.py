import math

import numpy as np
import pytest
import torch
from toy_shapes import write_pairs

from pcctool.completion.scan import Scan
from pcctool.training.data import open_data
from pcctool.training.loop import Method, Progress, Run, fit, optimise
from pcctool.training.trainers import train_and_judge
from pcctool.training.validation import Case, Completed, Validation


class Killed(Exception):
    pass


def killer(step):
    def report(progress):
        if progress.step == step:
            raise Killed

    return report


@pytest.fixture(autouse=True)
def a_second_a_step(monkeypatch):
    """Return what moves the loop's clock on."""
    now = [0]
    monkeypatch.setattr("pcctool.training.loop.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr("pcctool.training.validation._SCORING_SHARE", math.inf)
    return lambda: now.append(now.pop() + 1)


def test_a_killed_run_resumes_where_it_was(tmp_path, a_second_a_step):
    def train(name, kill_at=None):
        torch.manual_seed(0)
        model = torch.nn.Linear(16, 16)

        def loss(rng):
            a_second_a_step()
            return {"size": model(torch.from_numpy(rng.random((4, 16), np.float32))).square().mean()}

        assert fit(model, loss, Run(tmp_path / name, 20, report=killer(kill_at)), lr=0.1).step == 20
        return model.weight

    with pytest.raises(Killed):
        train("killed", kill_at=12)
    assert torch.equal(train("killed", kill_at=9), train("whole"))


class Drifter:
    """A trainer whose one weight grows by 1 a step, and scores best at `ideal`."""

    scratch = False

    def __init__(self, ideal, tick):
        self.model, self.ideal, self.tick = torch.nn.ParameterList([torch.zeros(())]), ideal, tick

    def validation(self, subjects):
        whole = np.random.default_rng(0).random((50, 3)) * [1, 1, 0]

        def complete(scans):
            return [Completed(whole[:0], whole + np.array([0, 0, self.model[0].item() - self.ideal]) / 100)]

        return Validation(self.model, [Case(Scan(whole, None), whole)], complete)

    def train(self, subjects, run, validation):
        method = Method([torch.optim.SGD(self.model.parameters())], lambda progress: 1.0, math.inf)
        return optimise(self.model, lambda *_: self.tick() or {"drift": -self.model[0]}, run, method, validation)

    def dump(self, subjects, score):
        return self.model[0].item()


@pytest.mark.parametrize(("shapes", "ideal", "kept"), [(5, 7, 7), (5, -3, 0), (5, 30, 20), (4, 7, 20)])
def test_the_best_weights_are_kept_even_across_a_kill(tmp_path, a_second_a_step, shapes, ideal, kept):
    data, lines = open_data(write_pairs(tmp_path / "data", shapes)), []
    with pytest.raises(Killed):
        train_and_judge(Drifter(ideal, a_second_a_step), data, Run(tmp_path / "run", 20, report=killer(16)), print)
    result = train_and_judge(Drifter(ideal, a_second_a_step), data, Run(tmp_path / "run", 20), lines.append)
    assert result.weights == result.kept.step and abs(result.kept.step - kept) <= (kept == 7) and result.steps == 20
    assert result.kept.chamfer_l1 == pytest.approx(abs(result.weights - ideal) / 100)
    assert f"(starting weights: CD-L1 {10 * abs(ideal):.2f}" in lines[-1] and ("held out" in lines[-1]) == (shapes > 4)


def test_the_loss_curve_of_a_long_run_stays_short():
    validation = Drifter(0, None).validation(None)
    for step in range(1, 2004):
        validation.observe(Progress(step, 0, {}), float(step))
    curve = validation.loss_curve()
    assert len(curve) == 251 and curve[[0, -1]].tolist() == [[8, 4.5], [2003, 2002]]
