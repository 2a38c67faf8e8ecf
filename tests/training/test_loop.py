"""The training loop's choices, on a network of twenty weights."""

import numpy as np
import pytest
import torch

from whowhen.training.loop import Schedule, Task, Validation, fit


class Line(Task):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(4, 4))

    def forward(self, done, points):
        return (self.layer(points) - points.flip(1)).square().mean()


def batch(random):
    return (random.standard_normal((16, 4), np.float32),)


def weights(task):
    return task.layer[1].weight.detach().clone()


@pytest.mark.parametrize(("optimiser", "decay"), [("adam", "none"), ("sgd", "steps")])
def test_each_optimiser_learns(optimiser, decay, tmp_path):
    schedule = Schedule(40, 0, 0.1, 0, optimiser, decay, momentum=0.9)
    learnt = weights(fit(Line, batch, schedule, tmp_path, {}, 1))
    assert (learnt - torch.eye(4).flip(1)).abs().max() < 0.4


def test_the_rate_drops_to_a_tenth_twice():
    rates = [Schedule(100, decay="steps").rate(step) for step in (39, 40, 79, 80)]
    assert rates == pytest.approx([1, 0.1, 0.1, 0.01])


def test_clipping_bounds_a_step(tmp_path):
    seen = []
    watch = Validation(lambda task: seen.append(weights(task)) or 0.0, 1)
    fit(Line, batch, Schedule(1, 0, 1.0, 0, "sgd", "none", clip=0.01), tmp_path, {}, 1, validation=watch)
    assert 0.001 < (seen[1] - seen[0]).norm() <= 0.01


def test_early_stopping_keeps_the_best_weights_across_a_resume(tmp_path):
    def run(folder, stop=None):
        steps, results = [], []

        def on_step(step, loss):
            if step == stop:
                raise KeyboardInterrupt
            steps.append(step)

        def loss(task):
            assert not task.training and not torch.is_grad_enabled()
            # Held-out data wants half of what training does, so it first gains and then loses.
            return float((weights(task) - torch.eye(4).flip(1) / 2).norm())

        validation = Validation(loss, 4, patience=3, on_result=lambda *result: results.append(result))
        schedule = Schedule(50, 1, 0.04, 0, "adam", "none")
        task = fit(Line, batch, schedule, tmp_path / folder, {}, 1, on_step, validation)
        with torch.no_grad():
            return loss(task), steps, results

    kept, steps, results = run("whole")
    best_step, best = min(results, key=lambda result: result[1])
    assert kept == best and best_step > 0 and steps[-1] == best_step + 12 < 50
    with pytest.raises(KeyboardInterrupt):
        run("broken", stop=best_step + 3)
    assert run("broken") == (kept, steps[best_step + 2 :], results)
    assert run("broken") == (kept, [], results)
