"""FedCL's three stages (Zhao et al., 2022), Eq. 1: pretrain on the clients, fine-tune on the server, distill."""

import time
from collections.abc import Iterator, Mapping
from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit import evaluate, federated, losses
from fedlab_kit.checkpoint import Checkpoint, Row
from fedlab_kit.data import Split
from fedlab_kit.devices import mixed_precision
from fedlab_kit.evaluate.probes import percent_right
from fedlab_kit.methods import FedCL, WithoutLabels
from fedlab_kit.models import Classifier, Embedder, Encoder
from fedlab_kit.randomness import generator, seeded
from fedlab_kit.scenario import Client, Scenario
from fedlab_kit.settings import Settings
from fedlab_kit.tensors import snapshot
from fedlab_kit.training import (
    Descent,
    augmented,
    check_not_diverged,
    draw_batches,
    steps_per_epoch,
    views_for,
)

FINE_TUNE_LEGS = 5  # it is scored and saved this many times


def pretrain(
    scenario: Scenario,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
    method: type[WithoutLabels] = FedCL,
) -> Embedder:
    """Stage 1: the clients learn an encoder together, without labels (Eq. 2 to 4)."""
    trainer, checkpoint = method(settings, scenario.server), checkpoint or Checkpoint()

    def score(_: nn.Module) -> Row:
        accuracy, probe = evaluate.probed(trainer.network.encoder, scenario.labelled, scenario.test, settings.probe)
        checkpoint.write("probe", probe.state_dict())  # with it, a result can classify new pictures
        sample = scenario.test.take(slice(512))
        evaluate.fit_batchnorm(trainer.network, sample.images)  # or stale statistics could pass for a collapse
        embeddings = evaluate.embed(trainer.network, sample.images)
        geometry = {
            "spread": evaluate.spread(embeddings),
            "class_angle": evaluate.class_angle(embeddings, sample.labels),
        }
        return {"accuracy": accuracy, **geometry}

    trainer.global_model(federated.train(trainer, scenario.clients, checkpoint, score))
    return trainer.network


def classifier_on(network: Embedder, classes: int, keep_head_layers: int = 0) -> Classifier:
    """A copy of the encoder and of the head's first layers, under a linear layer of zeros."""
    kept = nn.Sequential(*deepcopy(list(network.projector)[:keep_head_layers]))
    return Classifier(deepcopy(network.encoder), classes, kept).requires_grad_(True)


def fine_tune(
    network: Embedder, scenario: Scenario, settings: Settings, checkpoint: Checkpoint | None = None
) -> Classifier:
    """Stage 2: the server turns the network into a classifier, with its few labels."""
    s, labelled, checkpoint = settings, scenario.labelled, checkpoint or Checkpoint()
    classifier = classifier_on(network, scenario.server.classes, s.keep_head_layers)
    steps = s.fine_tune_epochs * steps_per_epoch(len(labelled), s.fine_tune_batch_size)
    steps = min(steps, s.fine_tune_steps or steps)
    groups = [{"params": classifier.linear.parameters(), "weight_decay": s.weight_decay + s.classifier_decay}]
    if s.freeze_encoder:
        classifier.body.requires_grad_(False)
    else:
        groups.append({"params": classifier.body.parameters(), "lr": s.fine_tune_lr * s.encoder_lr_ratio})
    descent = Descent(groups, s, steps, s.fine_tune_lr)
    if checkpoint.history:
        classifier.load_state_dict(checkpoint.read("classifier"))
        descent.resume(checkpoint.read("optimizer"))
    elif s.probe_first:
        # A classifier that starts wrong sends large gradients into the encoder and undoes the pretraining.
        _start_at_probe(classifier, labelled.images, labelled.labels)

    legs = min(FINE_TUNE_LEGS, steps)
    for leg in checkpoint.remaining(legs, "fine-tune", "part"):
        started, draws = time.perf_counter(), generator(s.seed, "fine-tune", leg)
        batches = draw_batches(len(labelled), s.fine_tune_batch_size, draws, steps * leg // legs - descent.taken)
        views = augmented(labelled.images, batches, views_for(s, s.fine_tune_views), draws)
        classifier.train(not s.freeze_encoder)
        with seeded(s.seed, "fine-tune", leg), mixed_precision(s):
            for images, labels in zip(views, labelled.labels[batches], strict=True):
                descent.step(F.cross_entropy(classifier(images), labels))
        loss, weights = float(descent.mean_loss()), snapshot(classifier)
        check_not_diverged(loss, weights, "fine-tuning", "fine_tune_lr")
        row = {"step": descent.taken, "loss": loss, "seconds": time.perf_counter() - started}
        checkpoint.write("classifier", weights)
        checkpoint.write("optimizer", descent.state())
        checkpoint.commit(row | {"accuracy": evaluate.accuracy(classifier, scenario.test)})
    return classifier.eval()


def labels_only(
    initial: Embedder, scenario: Scenario, settings: Settings, checkpoint: Checkpoint | None = None
) -> Classifier:
    """The floor for stage 2: the same steps on the same labels, from an encoder that was never pretrained."""
    from_scratch = settings.replace(
        keep_head_layers=0,
        freeze_encoder=False,
        probe_first=False,
        classifier_decay=0.0,
        encoder_lr_ratio=1.0,
        fine_tune_lr=settings.labels_only_lr,
        fine_tune_views=settings.labels_only_views or settings.fine_tune_views,
    )
    return fine_tune(initial, scenario, from_scratch, checkpoint)


class Students(Mapping[int, Classifier]):
    """Each client's distilled classifier, by client number. One is read from the checkpoint when asked for."""

    def __init__(self, encoder: Encoder, classes: int, checkpoint: Checkpoint) -> None:
        self.encoder, self.classes, self.checkpoint = encoder, classes, checkpoint

    def untrained(self) -> Classifier:
        """A student has no projection head."""
        return Classifier(deepcopy(self.encoder), self.classes).requires_grad_(True)

    def __getitem__(self, client: int) -> Classifier:
        if client not in range(len(self)):
            raise KeyError(client)
        student = self.untrained()
        student.load_state_dict(self.checkpoint.read(f"student-{client}"))
        return student.eval()

    def __len__(self) -> int:
        return len(self.checkpoint.history)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


def distill(
    teacher: Classifier,
    scenario: Scenario,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
    student_encoder: Encoder | None = None,
) -> Students:
    """Stage 3: each client trains a student to imitate the teacher on its own unlabelled images (Eq. 5, 6).

    Students start from `student_encoder`, which may be a smaller network, or else from the teacher's.
    The history scores both on test images drawn with each client's class mix.
    """
    checkpoint = checkpoint or Checkpoint()
    students = Students(student_encoder or teacher.encoder, scenario.server.classes, checkpoint)
    test_sets = list(evaluate.client_test_sets(scenario.test.labels, scenario.class_counts, settings.seed))
    teacher_on_test = evaluate.embed(teacher, scenario.test.images)
    for step in checkpoint.remaining(len(scenario.clients), "distill", "client"):
        started, client, student = time.perf_counter(), scenario.clients[step - 1], students.untrained()
        with seeded(settings.seed, "distill", client.number):
            loss = _teach(student, teacher, client, scenario.labelled, settings)
        weights = snapshot(student)
        check_not_diverged(loss, weights, f"distillation on client {client.name}", "distill_lr")
        row = {
            "client": client.name,
            "images": len(client),
            "loss": loss,
            "seconds": time.perf_counter() - started,
        }
        own = test_sets[client.number]
        row["global_model"] = percent_right(teacher_on_test[own], scenario.test.labels[own])
        row["accuracy"] = evaluate.accuracy(student, scenario.test.take(own))
        checkpoint.write(f"student-{client.number}", weights)
        checkpoint.commit(row)
    return students


def _teach(student: Classifier, teacher: Classifier, client: Client, labelled: Split, s: Settings) -> float:
    images, draws = client.images, generator(s.seed, "distill", client.number)
    targets = evaluate.embed(teacher, images)  # the teacher is fixed, so once is enough
    if s.student_probe_first:
        _start_at_probe(student, images, (targets / s.distill_temperature).softmax(1), s.distill_temperature)
    steps = s.distill_epochs * steps_per_epoch(len(images), s.distill_batch_size)
    batches, views = (
        draw_batches(len(images), s.distill_batch_size, draws, steps),
        views_for(s, s.distill_views),
    )
    descent = Descent(student.train().parameters(), s, steps, s.distill_lr)
    with mixed_precision(s):
        for indices, seen in zip(batches.to(images.device), augmented(images, batches, views, draws), strict=True):
            if s.distill_alpha == 1:
                descent.step(losses.distillation(student(seen), targets[indices], s.distill_temperature))
                continue
            extra = labelled.take(draw_batches(len(labelled), s.distill_batch_size, draws, steps=1)[0])
            logits, labelled_logits = student(torch.cat([seen, views(extra.images, draws)])).split(
                [len(seen), len(extra)]
            )
            descent.step(
                losses.distillation_with_labels(
                    logits,
                    targets[indices],
                    labelled_logits,
                    extra.labels,
                    s.distill_temperature,
                    s.distill_alpha,
                )
            )
    return float(descent.mean_loss())


def _start_at_probe(classifier: Classifier, images: Tensor, labels: Tensor, scale: float = 1.0) -> None:
    if all(parameter.requires_grad for parameter in classifier.parameters()):
        # Training will normalise by these images' own statistics, so the probe must see the features that way.
        evaluate.fit_batchnorm(classifier.body, images)
    features = evaluate.embed(classifier.body, images)
    probe = evaluate.fit_probe(features, labels, classifier.linear.out_features)
    classifier.linear.load_state_dict({name: scale * weight for name, weight in probe.state_dict().items()})
