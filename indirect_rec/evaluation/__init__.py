"""Splits, metrics and reports."""

from indirect_rec.evaluation.protocol import evaluate
from indirect_rec.evaluation.replay.figures import Replay
from indirect_rec.evaluation.result import Evaluation
from indirect_rec.evaluation.verdict import Verdict

__all__ = ["Evaluation", "Replay", "Verdict", "evaluate"]
