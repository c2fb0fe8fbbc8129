"""Supervised FedAvg (McMahan et al., 2017): with every label, and with the few that the other methods get."""

from fedlab_kit.federated import Turn
from fedlab_kit.methods.with_labels import TEN_LABELS, Metrics, WithLabels, labels_of
from fedlab_kit.scenario import Client
from fedlab_kit.tensors import Tensors


class FedAvgFew(WithLabels):
    """Cross-entropy on the few labels, for as many steps as the semi-supervised methods take."""

    name = "fedavg-few"
    laptop_scale = TEN_LABELS
    revision = 1
    images_per_step = 0.5

    def learn(self, message: Tensors, client: Client, turn: Turn) -> Metrics:
        return {"loss": self.fit(self.network, labels_of(client), self.steps_for(client), turn)}

    def weight_of(self, client: Client) -> int:
        return len(labels_of(client))


class FedAvg(FedAvgFew):
    """The same with a label on every image: what the methods without labels are trying to approach."""

    name = "fedavg"
    images_per_step = 1.0
    defaults = {"label_fraction": 1.0}
    small_scale = {"batch_size": 32, "lr": 1e-2}
    laptop_scale = {"weak_views": None, "lr": 3e-3}  # at 1e-2, SVHN never gets past its commonest class
