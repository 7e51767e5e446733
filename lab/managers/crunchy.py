"""A stand-in for Crunchy's Postgres operator."""

from lab.managers._operator import SLOW, StatefulSetOperator
from lab.managers._stand_in import Type, condition


class Crunchy(StatefulSetOperator):
    types = (Type("postgres-operator.crunchydata.com/v1beta1", "PostgresCluster", "postgresclusters"),)
    lag = SLOW
    spec = {"paused": False}  # noqa: RUF012 - never changed

    def is_paused(self, resource):
        return resource["spec"].get("paused", False)

    def status(self, is_paused):
        return condition("Progressing", False, "Paused") if is_paused else {"conditions": []}
