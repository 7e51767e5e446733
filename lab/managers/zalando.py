"""A stand-in for Zalando's Postgres operator."""

from lab.managers._operator import StatefulSetOperator
from lab.managers._stand_in import Type, mark


class Zalando(StatefulSetOperator):
    types = (Type("acid.zalan.do/v1", "postgresql", "postgresqls"),)

    def marks(self, resource):
        return {"metadata": {"labels": {"application": "spilo", "cluster-name": resource["metadata"]["name"]}}}

    def is_paused(self, resource):
        return bool(mark(resource, "annotations", "acid.zalan.do/controller"))

    def status(self, is_paused):
        return None
