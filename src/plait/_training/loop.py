"""The one training loop: epochs of steps, each epoch scored on dev, until the budget or the patience runs out."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait._ranks import training_ranks
from plait._training.checkpoint import EpochProgress, Run
from plait._training.metric import score
from plait._training.model import best_epoch
from plait._training.reporter import Reporter, clock_time
from plait._training.scores import overall
from plait._training.settings import Settings

_EPOCHS_ALL_SHOWN, _SECONDS_BETWEEN_LINES = 20, 1.0  # A long run of very short epochs does not show every one.
_SECONDS_BETWEEN_CHECKPOINTS = 180


def reseed(seed: int, epoch: int, step: int = 0, rank: int = 0) -> np.random.Generator:
    """Starts all randomness afresh, so that a resumed run draws what the unbroken one would have."""
    random = np.random.default_rng([seed, epoch, step, rank])
    plait.seed(int(random.integers(2**32)))
    return random


class Budget:
    """Epochs, minutes or both; whichever is further spent counts."""

    def __init__(self, settings: Settings, seconds_used: float) -> None:
        self.epochs = settings.epochs or math.inf
        self.seconds = 60 * (settings.minutes or math.inf)
        self.start = time.monotonic() - seconds_used
        self.reserve = 0.0  # The time that scoring and saving an epoch takes, which the last one needs too.

    def elapsed(self) -> float:
        """By the first rank's clock, so that all the ranks decide alike."""
        return training_ranks.get().agree(time.monotonic() - self.start)

    def spent(self, epochs: float) -> float:
        """The share that is gone, from 0 to 1."""
        return min(1.0, max(epochs / self.epochs, (self.elapsed() + self.reserve) / self.seconds))

    def seconds_left(self, epochs: float) -> float:
        by_epochs = self.elapsed() * (self.epochs - epochs) / epochs
        return max(0.0, min(by_epochs, self.seconds - self.elapsed()))


def fit(run: Run, examples: Sequence[Any], dev: Sequence[Any], reporter: Reporter) -> None:
    """Trains from wherever `run` stands, and leaves its task with the weights of the best epoch."""
    budget, shown_at = Budget(run.task.settings, run.seconds), 0.0
    while not (reason := _reason_to_stop(run, budget)):
        epoch = len(run.history) + 1
        speed = _train_epoch(run, epoch, examples, budget, reporter)
        steps, loss = run.progress.steps, training_ranks.get().agree(run.progress.loss / run.progress.seen)

        trained_at = budget.elapsed()
        run.task.eval()
        with plait.no_grad():
            run.learner.tune(dev)
            scores = training_ranks.get().agree(overall(score(run.metric, dev)) if dev else {})
        best = not run.history or not dev or run.learner.converged(loss)
        best = best or run.metric.quality(scores) >= run.metric.quality(best_epoch(run.history)["dev"])
        if best:
            run.best = run.task.state_dict()
        run.progress, run.seconds = EpochProgress(), budget.elapsed()
        run.history.append(
            {"epoch": epoch, "steps": steps, "seconds": run.seconds, "loss": loss, "dev": scores, "best": best}
        )
        run.save_checkpoint()
        budget.reserve = budget.elapsed() - trained_at

        if epoch > _EPOCHS_ALL_SHOWN and epoch % _EPOCHS_ALL_SHOWN and trained_at < shown_at + _SECONDS_BETWEEN_LINES:
            continue
        shown_at = trained_at
        figures = "  ".join(f"{name} {value:.2f}" for name, value in scores.items())
        figures = f"dev {figures}{' *' if best else '  '}  " if dev else ""
        pace = f"{speed:,.0f}/s  {clock_time(budget.seconds_left(epoch))} left"
        reporter.say(f"epoch {epoch:<2}  loss {loss:.3f}  {figures}{pace}")

    run.task.load_state_dict(run.best)
    kept = f"Kept epoch {best_epoch(run.history)['epoch']}"
    kept += "" if not dev or run.learner.converged(run.history[-1]["loss"]) else ", the best on dev"
    reporter.say(f"Stopped after {clock_time(budget.elapsed())}, as {reason}. {kept}.")


def _reason_to_stop(run: Run, budget: Budget) -> str | None:
    if not run.history:
        return None
    if run.learner.converged(run.history[-1]["loss"]):
        return "nothing was left to learn"
    if budget.spent(len(run.history)) == 1:
        return "the budget was spent"
    qualities = [run.metric.quality(epoch["dev"]) for epoch in run.history if epoch["dev"]]
    stale = len(qualities) - 1 - qualities.index(max(qualities)) if qualities else 0
    return f"{stale} more epochs brought no gain" if stale >= run.task.settings.patience else None


def _train_epoch(run: Run, epoch: int, examples: Sequence[Any], budget: Budget, reporter: Reporter) -> float:
    """The rest of one pass, or as much as there is time for. Returns its examples a second."""
    seed, progress = run.task.settings.seed, run.progress
    rank = training_ranks.get().rank if run.task.settings.descends() else 0  # Each has its own dropout.
    batches = run.learner.batches(examples, reseed(seed, epoch))
    run.task.train()
    start, seen_before = time.perf_counter(), progress.seen
    spent = budget.spent(epoch - 1 + progress.steps / len(batches))
    for batch in batches[progress.steps :]:
        progress.steps += 1
        progress.loss += run.learner.learn(batch, spent, reseed(seed, epoch, progress.steps, rank))
        if not math.isfinite(progress.loss):
            raise _diverged(run, f"the loss is {progress.loss}")
        progress.seen += run.task.reader_type.amount(batch)
        epochs = epoch - 1 + progress.steps / len(batches)
        spent, speed = budget.spent(epochs), (progress.seen - seen_before) / (time.perf_counter() - start)
        reporter.advance(epoch, spent, speed, budget.seconds_left(epochs))
        if spent == 1 or progress.steps == len(batches):
            break
        if run.output and (now := budget.elapsed()) >= run.seconds + _SECONDS_BETWEEN_CHECKPOINTS:
            _check_weights(run)
            run.seconds = now
            run.save_checkpoint()
    _check_weights(run)
    return speed


def _check_weights(run: Run) -> None:
    if not all(np.isfinite(array).all() for array in run.task.arrays().values()):
        raise _diverged(run, "a weight is not finite")


def _diverged(run: Run, fault: str) -> FloatingPointError:
    advice = ", or set max_grad_norm" if hasattr(run.task.settings, "max_grad_norm") else ""
    place = f"step {run.progress.steps} of epoch {len(run.history) + 1}"
    return FloatingPointError(f"{fault} at {place}; try a lower lr{advice}")
