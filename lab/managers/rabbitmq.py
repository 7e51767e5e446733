"""A stand-in for RabbitMQ's cluster operator."""

from lab.managers._operator import SLOW, StatefulSetOperator
from lab.managers._stand_in import Type, condition, mark


class RabbitMq(StatefulSetOperator):
    types, lag = (Type("rabbitmq.com/v1beta1", "RabbitmqCluster", "rabbitmqclusters"),), SLOW

    def is_paused(self, resource):
        return mark(resource, "labels", "rabbitmq.com/pauseReconciliation") == "true"

    def status(self, is_paused):
        return condition("NoWarnings", not is_paused, "reconciliation paused" if is_paused else "NoWarnings")
