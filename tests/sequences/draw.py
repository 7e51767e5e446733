"""The Hypothesis strategy. It follows a model of the application, so that each step that it draws can be taken."""

from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from sequences.applications import APPLICATIONS, SECRETS, STORAGE
from sequences.steps import STEPS, State

_BITS = 10
_MOST_STEPS = 14


@dataclass(frozen=True)
class Sequence:
    storage: str
    application: str
    secret: str
    steps: tuple = ()

    def __str__(self):
        return " ".join([self.storage, self.application, self.secret, *self.steps])

    @classmethod
    def parse(cls, text):
        """The reverse of `str`. Raises ValueError."""
        words = text.split()
        known = [STORAGE, APPLICATIONS, SECRETS, *[STEPS] * max(len(words) - 3, 1)]
        for word, choices in zip([*words, *["nothing"] * 4], known, strict=False):
            if word not in choices:
                raise ValueError(f"Expected one of {', '.join(choices)}; got {word}.")
        return cls(*words[:3], tuple(words[3:]))

    def first_state(self):
        application = APPLICATIONS[self.application]
        return State(
            in_cloud=bool(STORAGE[self.storage][0]),
            can_scale=application.workload == "StatefulSet",
            has_wal="wal" in application.disks,
            lists_secret=self.secret == "listed-secret",
        )


@st.composite
def weighted(draw, weights):
    """A key of `weights`. Hypothesis favours small integers and those in the source, so this draws fair bits."""
    bits = draw(st.tuples(*[st.booleans()] * _BITS))
    left = sum(bit << place for place, bit in enumerate(bits)) / 2**_BITS * sum(weights.values())
    for choice, weight in weights.items():
        left -= weight
        if left < 0:
            return choice
    raise ValueError("No choice has any weight.")


@st.composite
def sequences(draw):
    """A sequence has three to five playbooks, and ends with one that brings something back if it is not too long."""
    storage = draw(weighted({name: weight for name, (_, weight) in STORAGE.items()}))
    application = draw(weighted({name: each.weight for name, each in APPLICATIONS.items()}))
    secret = draw(weighted(dict.fromkeys(SECRETS, 1)))
    playbooks = draw(weighted({3: 3, 4: 2, 5: 1}))
    state, names = Sequence(storage, application, secret).first_state(), []
    while len(names) < _MOST_STEPS:
        names.append(draw(weighted({name: step.weight_in(state) for name, step in STEPS.items()})))
        step = STEPS[names[-1]]
        state = step.after(state)
        playbooks -= step.is_playbook
        if playbooks <= 0 and step.brings_back:
            break
    return Sequence(storage, application, secret, tuple(names))


def of_seed(number):
    """One sequence for each seed, so that a failure can be named and many can be played at once."""
    drawn = []

    @seed(number)
    @settings(max_examples=2, phases=[Phase.generate], database=None, deadline=None, suppress_health_check=HealthCheck)
    @given(sequences())
    def collect(sequence):
        drawn.append(sequence)

    collect()
    return drawn[-1]  # The first is always the simplest.
