"""A stand-in for the Prometheus operator."""

from lab.managers._operator import SLOW, StatefulSetOperator
from lab.managers._stand_in import Type


class Prometheus(StatefulSetOperator):
    types, lag = (Type("monitoring.coreos.com/v1", "Prometheus", "prometheuses"),), SLOW

    def is_paused(self, resource):
        return resource["spec"].get("paused", False)

    def status(self, is_paused):
        return {"paused": is_paused}
