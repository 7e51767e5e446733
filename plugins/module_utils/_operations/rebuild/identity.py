"""Which of the namespaces that have had a name were the application of these manifests."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ..._engine.observation import Observation
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Ref
from ..._procedures.objects.bundle import Bundle
from ..._resources.checkpoints.choice import lives_of, of_this_application
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.teardown_entry import TeardownEntry


class Identity:
    def __init__(self, seen: Observation, bundle: Bundle) -> None:
        self._seen, self._bundle = seen, bundle

    def lives(self, name: str, checkpoints: list[Checkpoint]) -> set[str]:
        """Return the uids of the namespaces of this name that a teardown of the manifests has reached."""
        lives = {each.namespace.uid for each in checkpoints if each.selection == self._bundle.ref.name}
        for teardown in self._teardowns():
            lives.update(teardown.lives.get(name, ()))
        return lives

    def could_be(self, checkpoint: Checkpoint) -> bool:
        """Tell whether manifests that have no disks now may be those of a checkpoint that nothing ties to them."""
        if not any(self._bundle.may_use(member.claim) for member in checkpoint.members):
            return False
        if checkpoint.source != "header":
            return True  # Snapshots do not record which namespace they are of.
        name = checkpoint.namespace.name
        for teardown in self._teardowns():
            if name in teardown.lives and any(claim.startswith(f"{name}/") for claim, _ in teardown.volumes.values()):
                return False  # They have run on other disks, in another namespace of that name.
        return True

    def without_disks(self, name: str, checkpoints: list[Checkpoint], beside: Iterable[Checkpoint]) -> list[Checkpoint]:
        """Return the application's checkpoints of a namespace that has no disks to tell by.

        `beside` are those that its other namespaces come back from. What one run has written belongs together.
        """
        runs = {each.operation for each in beside} - {""}
        live = self._seen.get(Ref(NAMESPACE, "", name))
        own = of_this_application(checkpoints, live, []) if live else []
        lives: set[str] = set()
        for uid in self.lives(name, checkpoints):
            lives |= lives_of({"metadata": {"uid": uid}}, checkpoints)
        return [each for each in checkpoints if each in own or each.operation in runs or each.namespace.uid in lives]

    def may_need(self, secrets: Iterable[str]) -> bool:
        """Tell whether the manifests name one of these Secrets, or have a resource whose operator may use it."""
        if any(ref.kind.is_custom for ref in self._bundle.items):
            return True
        # Each kind has its own fields for a Secret's name.
        text = json.dumps([item.manifest for item in self._bundle.items.values()], default=str)
        return any(f'"{name}"' in text for name in secrets)

    def _teardowns(self) -> list[TeardownEntry]:
        teardowns = TeardownEntry.in_journal(self._seen.history)
        return [each for each in teardowns if each.entry.subjects[0] == self._bundle.ref]
