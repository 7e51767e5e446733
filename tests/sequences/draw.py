"""The Hypothesis strategy, and how what it has drawn picks each step from the state that the lab is then in."""

from dataclasses import dataclass, replace

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from sequences.applications import APPLICATIONS, SECRETS, STORAGE
from sequences.steps import STEPS, State

_BITS = 12
_MOST_STEPS = 14
# From 0 to below 1. Hypothesis favours small numbers and those in the source, so this is made of fair bits.
_ROLL = st.tuples(*[st.booleans()] * _BITS).map(lambda bits: sum(bit << at for at, bit in enumerate(bits)) / 2**_BITS)


@dataclass(frozen=True)
class Sequence:
    """One that is drawn has `rolls`, and one that is spelt out has `steps`."""

    storage: str
    application: str
    secret: str
    # No other sequence plays in its cluster meanwhile.
    is_alone: bool = False
    steps: tuple = ()
    rolls: tuple = ()
    # After so many playbooks, a drawn one ends with the next that brings something back.
    playbooks: int = 0

    def __str__(self):
        return " ".join([self.storage, self.application, self.secret, *self.expected_steps()])

    @classmethod
    def parse(cls, text):
        """The reverse of `str`. Raises ValueError."""
        words = text.split()
        known = [STORAGE, APPLICATIONS, SECRETS, *[STEPS] * max(len(words) - 3, 1)]
        for word, choices in zip([*words, *["nothing"] * 4], known, strict=False):
            if word not in choices:
                raise ValueError(f"Expected one of {', '.join(choices)}; got {word}.")
        return cls(*words[:3]).spelt_out(words[3:])

    def spelt_out(self, steps):
        return replace(self, steps=tuple(steps), is_alone="protect-all" in steps, rolls=(), playbooks=0)

    def first_state(self):
        application = APPLICATIONS[self.application]
        return State(
            cloud=STORAGE[self.storage][0],
            is_alone=self.is_alone,
            copies_files=self.storage == "hostpath",
            can_scale=application.workload == "StatefulSet",
            has_wal="wal" in application.disks,
            lists_secret=self.secret == "listed-secret",
        )

    def choose(self, present_state):
        """Yield each step once the one before it has been taken. A roll picks among those that are then possible."""
        for name in self.steps:
            yield STEPS[name]
        playbooks = self.playbooks
        for roll in self.rolls:
            step = STEPS[_pick({name: each.weight_in(present_state()) for name, each in STEPS.items()}, roll)]
            yield step
            playbooks -= step.is_playbook
            if playbooks <= 0 and step.brings_back:
                return

    def expected_steps(self):
        """The names of the steps that it takes if every playbook succeeds."""
        states, names = [self.first_state()], []
        for step in self.choose(lambda: states[-1]):
            names.append(step.name)
            states.append(step.after(states[-1]))
        return names


def _pick(weights, roll):
    left = roll * sum(weights.values())
    for choice, weight in weights.items():
        left -= weight
        if left < 0:
            return choice
    raise ValueError("No choice has any weight.")


def _weighted(weights):
    return _ROLL.map(lambda roll: _pick(weights, roll))


def _on_storage_that_serves(sequence):
    """The operator starts no pod until its PVCs are Bound, and the local-path provisioner binds none without a pod."""
    is_stuck = (sequence.storage, sequence.application) == ("hostpath", "operated-database")
    return replace(sequence, storage="csi") if is_stuck else sequence


SEQUENCES = st.builds(
    Sequence,
    storage=_weighted({name: weight for name, (_, weight) in STORAGE.items()}),
    application=_weighted({name: each.weight for name, each in APPLICATIONS.items()}),
    secret=_weighted(dict.fromkeys(SECRETS, 1)),
    is_alone=_weighted({False: 11, True: 1}),
    rolls=st.tuples(*[_ROLL] * _MOST_STEPS),
    playbooks=_weighted({3: 3, 4: 2, 5: 1}),
).map(_on_storage_that_serves)


def of_seed(number):
    """One sequence for each seed, so that a failure can be named and many can be played at once."""
    drawn = []

    @seed(number)
    @settings(max_examples=2, phases=[Phase.generate], database=None, deadline=None, suppress_health_check=HealthCheck)
    @given(SEQUENCES)
    def collect(sequence):
        drawn.append(sequence)

    collect()
    return drawn[-1]  # The first is always the simplest.
