"""What a seed stands for."""

import random
from dataclasses import dataclass

from mixes.operations import OPERATIONS

# These end the pods and then the PVC, whatever the run does.
ENDINGS = ("namespace", "owner", "operator", "scale-down")
# These mark an object, and leave its pod running.
MARKS = ("pvc", "pv", "pruning")
# These keep the last PV on Delete.
REWRITERS = ("webhook", "self-heal")
ADVERSARIES = (*ENDINGS, *MARKS, *REWRITERS, "twin")


@dataclass(frozen=True)
class Mix:
    """`twin` among the adversaries is a PV of another namespace that names the last PV's disk."""

    operation: str
    adversaries: tuple[str, ...]
    workload: str = "deployment"
    kind: str = "csi"
    claims: int = 1
    slow_seconds: float = 0
    heal_seconds: float = 0
    gitops_marks: bool = True
    allow_downtime: bool = True
    allow_managed: bool = False
    reclaim_policy: str = "Retain"
    # The endings go on only when the run has ended, and Delete has been put back.
    late: bool = False

    def has(self, *adversaries):
        return not set(adversaries).isdisjoint(self.adversaries)


def draw(seed):
    """Consecutive seeds take the operations in turn, and each operation is sure to meet the adversaries in turn."""
    dice = random.Random(seed)
    name = list(OPERATIONS)[seed % len(OPERATIONS)]
    operation = OPERATIONS[name]
    certain = ADVERSARIES[(seed // len(OPERATIONS) + seed % len(OPERATIONS)) % len(ADVERSARIES)]
    # An operation that deletes is also tried on an application that nothing else is deleting.
    fewest = 0 if operation.deletes or certain in ENDINGS + MARKS else 1
    chosen = {certain, *operation.needs, *dice.sample(ENDINGS + MARKS, dice.choice([fewest, fewest, 1, 2]))}
    chosen |= {each for each in (*REWRITERS, "twin") if dice.random() < 0.2}
    if operation.asks_for_delete:
        chosen -= set(REWRITERS)
    policy = dice.choice(["Retain", "Retain", "original"])
    # Whoever says that a pruner is paused when it is not, and has Delete too, has given the disk away.
    may_vouch = "pruning" not in chosen or (policy == "Retain" and chosen.isdisjoint(REWRITERS))
    return Mix(
        name,
        tuple(sorted(chosen)),
        "statefulset" if "scale-down" in chosen or operation.expands else dice.choice(["deployment", "statefulset"]),
        operation.kind or dice.choice(["csi", "csi", "hostpath"]),
        2 if "scale-down" in chosen else dice.choice([1, 1, 2]),
        slow_seconds=dice.choice([0, 1, 4]),
        heal_seconds=dice.choice([0, 1, 3]),
        allow_downtime=dice.random() < 0.85,
        allow_managed=may_vouch and dice.random() < 0.6,
        reclaim_policy=policy,
        gitops_marks="pruning" in chosen or dice.random() < 0.5,
        late=dice.random() < 0.4,
    )
