from dataclasses import dataclass

from indirect_rec.feedback.updater import Updater
from indirect_rec.parts import part


@part("warm_up")
@dataclass(frozen=True)
class WarmUp(Updater):
    name = "warm_up"

    def update(self, known, prior, features, audiences):
        return prior
