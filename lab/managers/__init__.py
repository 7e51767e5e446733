"""Stand-ins for GitOps tools, autoscalers and operators, which fight back as their documentation says.

Each acts in one namespace until its `with` block ends or the namespace has gone. See docs/managers.md.
"""

from lab.managers.gitops import ArgoCd, Flux
from lab.managers.keda import Keda
from lab.managers.operators import OPERATORS

__all__ = ["OPERATORS", "ArgoCd", "Flux", "Keda"]
