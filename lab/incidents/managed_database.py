"""A PVC of a database was deleted. Its operator, under two Argo CD Applications, undoes any stop."""

from lab.incidents import recover_command
from lab.managers import OPERATORS, ArgoCd


def build(lab, namespace, running, operator="crunchy", **options):
    """Returns the managers from the top down, and the claims. The stand-ins act until the ExitStack `running` ends."""
    argo_cd = running.enter_context(ArgoCd(lab, namespace))
    database, claims = running.enter_context(OPERATORS[operator](lab, namespace)).deploy(**options)
    child = argo_cd.application(f"{namespace}-shop", [database])
    return [argo_cd.application(f"{namespace}-root", [child]), child, database], claims


def stage(lab, namespace):
    _, claims = build(lab, namespace, lab.running)
    lab.api.delete("pvc", claims[-1].name, namespace)
    return f"{recover_command(namespace, downtime=True)} -e lifeboat_pause_managers=true"
