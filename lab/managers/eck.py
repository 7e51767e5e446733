"""A stand-in for Elastic Cloud on Kubernetes."""

from lab.managers._operator import StatefulSetOperator
from lab.managers._stand_in import Type, mark


class Eck(StatefulSetOperator):
    types = (Type("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "elasticsearches"),)

    def is_paused(self, resource):
        return mark(resource, "annotations", "eck.k8s.elastic.co/managed") == "false"

    def status(self, is_paused):
        return None
