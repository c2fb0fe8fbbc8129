"""The tables and figures of FedCL (Zhao et al., 2022), and what the paper says that they show."""

from fedlab_kit.experiments.declare import (
    HEADLINE_SEEDS,
    At,
    Claim,
    Column,
    Experiment,
    Panel,
    Row,
    Values,
    beats,
    rises,
    sweep,
)

FEDCL = Row("FedCL", "fedcl")
FRACTIONS = sweep("label_fraction", (0.01, 0.1), "personalised", "{:.0%} labels")
BOTH = [column.label for column in FRACTIONS]
RESNET50 = dict(model="resnet50", width=1.0)
RESNET152 = dict(model="resnet152", width=3.0, student_model="resnet50")
PERSONALISED = (
    "Accuracy is personalised: the mean over clients of each one's classifier, on test images drawn with its own "
    "class mix. The floors are global models on the whole test set."
)


def diagram(number: int, title: str, protocol: str = "Our own drawing of the paper's diagram.") -> Experiment:
    return Experiment(f"fedcl-figure{number}", f"FedCL Figure {number}: {title}", "diagram", protocol)


def swept(title: str, axis: str, rows: list[Row], columns: list[Column], **settings: object) -> Panel:
    return Panel(rows, columns, title, axis, settings, smoke_columns=columns[:2])


_WITHOUT: dict[str, tuple[Values, str]] = {
    "W/O RandAugment": ({"views": "simclr"}, "RandAugment beats crop and colour"),
    "W/O central fine-tuning": ({"freeze_encoder": True}, "Central fine-tuning helps"),
    "W/O personalised distillation": ({"last_stage": "fine_tune"}, "Personalised distillation helps"),
}
TABLE1 = Experiment(
    "fedcl-table1",
    "FedCL Table 1: each component left out",
    "table",
    "The server holds the labels, and the clients the other images. W/O RandAugment uses SimCLR's crop and colour "
    "views. The paper does not define W/O central fine-tuning: here the teacher is a linear classifier on the frozen "
    f"encoder. Without distillation every client has the fine-tuned global model. {PERSONALISED}",
    panels=[
        Panel(
            [
                *(Row(label, "fedcl", change, seeds=HEADLINE_SEEDS) for label, (change, _) in _WITHOUT.items()),
                Row("FedCL", "fedcl", seeds=HEADLINE_SEEDS),
            ],
            FRACTIONS,
        )
    ],
    claims=[
        Claim(f"{text} at {column}", beats("FedCL", [label], [column]))
        for label, (_, text) in _WITHOUT.items()
        for column in BOTH
    ],
)

_RIVALS = [
    Row("Supervised baseline", "fedavg-few"),
    Row("FL Pseudo Label", "flpseudolabel"),
    Row("FL UDA", "fluda"),
    Row("DS-FL, VGG-16", "dsfl"),
    Row("FL FM-GAN", "flfmgan"),
    Row("FedMatch (labels at clients), ResNet-9", "fedmatch"),
    Row("FedMatch (labels at server), ResNet-9", "fedmatch-server"),
    Row("FedMatch (labels at server), ResNet-50", "fedmatch-server", {"model": "resnet50"}),
    Row("FCL, U-Net", "fcl"),
    Row("FL SimCLR", "flsimclr"),
]
_SIZES = [
    Row("FedCL (self-distilled), ResNet-50", "fedcl", RESNET50),
    Row("FedCL (distilled), ResNet-50 (2×)", "fedcl", dict(model="resnet50", width=2.0, student_model="resnet50")),
    Row("FedCL (distilled), ResNet-152 (3×)", "fedcl", RESNET152),
]
_AGAINST_RIVALS = beats("FedCL", [row.label for row in _RIVALS], BOTH)
TABLE2 = Experiment(
    "fedcl-table2",
    "FedCL Table 2: against semi-supervised and unsupervised methods",
    "table",
    "The first six rows share the labels evenly among the clients; in the others the server holds them. Nothing is "
    "frozen. A row that names no network, and the floors, use the scale's encoder, which at paper scale is "
    "ResNet-50; below it, the named networks are their compact versions. We read 2× and 3× as the teacher's width, "
    f"with a ResNet-50 student. {PERSONALISED}",
    panels=[Panel([*_RIVALS, FEDCL, *_SIZES], FRACTIONS, smoke_columns=FRACTIONS[1:])],
    claims=[
        Claim("FedCL beats every rival at both label fractions", _AGAINST_RIVALS),
        Claim("FedCL's margin over every rival is at least 6 points", _AGAINST_RIVALS, margin=6),
        Claim(
            "Each larger teacher gives a better student",
            [*beats(_SIZES[1].label, [_SIZES[0].label], BOTH), *beats(_SIZES[2].label, [_SIZES[1].label], BOTH)],
        ),
    ],
)

_SETS, _PROTOCOLS = ("cifar10", "svhn", "mini-imagenet"), ("linear", "fine-tuned")
TABLE3 = Experiment(
    "fedcl-table3",
    "FedCL Table 3: linear evaluation and fine-tuning on three data sets",
    "table",
    "Global accuracy. Linear: the encoder is frozen and a linear classifier gets every label. Fine-tuned: the whole "
    "network, with one layer after the encoder, trains on the server's few labels and is not distilled. The "
    "supervised row is FedAvg with every label. The paper does not say how its two supervised rows differ, so ours "
    "is the same run in both columns.",
    data=_SETS,
    panels=[
        Panel(
            [Row("Supervised learning", "fedavg"), Row("FCL", "fcl"), Row("FL SimCLRv2", "flsimclrv2"), FEDCL],
            [
                Column("linear", {"last_stage": "probe"}),
                Column("fine-tuned", {"last_stage": "fine_tune", "keep_head_layers": 0}),
            ],
        )
    ],
    claims=[
        Claim(
            "FedCL beats FCL and FL SimCLRv2 under both protocols, on every data set",
            beats("FedCL", ["FCL", "FL SimCLRv2"], _PROTOCOLS, _SETS),
        ),
        Claim("Fine-tuning on 1% of the labels beats a linear layer on all", rises("FedCL", _PROTOCOLS, _SETS)),
    ],
)

_OPERATIONS, _MAGNITUDES = (1, 2, 3, 4, 5), (1, 7, 13, 19, 25, 29)
_VIEWS = [
    FEDCL,
    Row("Default R and M", "fedcl", level=True),
    Row("Rotate and colour", "fedcl", {"views": "rotate-colour"}, level=True),
]
_R, _M = "(a) Operations, at M = 18", "(b) Magnitude"
FIGURE6 = Experiment(
    "fedcl-figure6",
    "FedCL Figure 6: RandAugment's R and M",
    "sweep",
    "All three stages, with the server's default share of labels. (b) keeps the scale's R. The default is the scale's "
    f"too: the paper's R = 3 and M = 19, but R = 2 and M = 9 at laptop scale. {PERSONALISED}",
    panels=[
        swept(
            _R,
            "operations per view, R",
            _VIEWS,
            [Column(str(count), {"num_ops": count, "magnitude": 18}, "personalised") for count in _OPERATIONS],
        ),
        swept(_M, "magnitude, M", _VIEWS, sweep("magnitude", _MAGNITUDES, "personalised")),
    ],
    claims=[
        Claim("Too many operations hurt: R = 3 beats R = 5", rises("FedCL", (5, 3), panel=_R)),
        Claim("Accuracy rises with M at every step", rises("FedCL", _MAGNITUDES, panel=_M)),
    ],
)

_BATCH, _HEAD = "(a) Batch size", "(b) Projection head"
FIGURE7 = Experiment(
    "fedcl-figure7",
    "FedCL Figure 7: batch size and depth of the projection head",
    "sweep",
    "All three stages. Epochs and learning rate are the same for every batch size, so larger batches take fewer "
    "steps. Fine-tuning keeps the scale's number of head layers, or all but the last; the best layer is not searched "
    f"for. {PERSONALISED}",
    panels=[
        swept(_BATCH, "images in a batch", [FEDCL], sweep("batch_size", (64, 128, 256, 512), "personalised")),
        swept(_HEAD, "layers in the head", [FEDCL], sweep("head_layers", (1, 2, 3, 4), "personalised")),
    ],
    claims=[
        Claim("Accuracy rises with the batch size up to 256", rises("FedCL", (64, 128, 256), panel=_BATCH)),
        Claim("A deeper head helps: 3 layers beat 1", rises("FedCL", (1, 3), panel=_HEAD)),
    ],
)

_THREE = [FEDCL, Row("FedAvg", "fedavg-few"), Row("FedMatch", "fedmatch")]
_LABELS, _CLIENTS, _COUNTS = "(a) Label fraction", "(b) Number of clients", (10, 20, 50, 100)
_FEWEST, _MOST = ("1%", "", _LABELS), ("20%", "", _LABELS)
FIGURE8 = Experiment(
    "fedcl-figure8",
    "FedCL Figure 8: label fraction and number of clients",
    "sweep",
    "FedAvg and FedMatch share the labels evenly among the clients; FedCL's are at the server. (a) "
    f"{PERSONALISED} (b) With 10% labels, the global model's accuracy averaged over the scored rounds. FedCL has no "
    "classifier during the rounds, so its score there is a linear probe on the frozen encoder with the same labels.",
    panels=[
        swept(
            _LABELS,
            "labelled share of the images",
            _THREE,
            sweep("label_fraction", (0.01, 0.05, 0.1, 0.2), "personalised", "{:.0%}"),
        ),
        Panel(
            _THREE,
            sweep("clients", _COUNTS, "mean_over_rounds"),
            _CLIENTS,
            "clients",
            dict(label_fraction=0.1, last_stage="pretrain"),
            at_paper_scale=dict(rounds=100, local_epochs=50, eval_every=1),
            smoke_columns=sweep("clients", (3, 4), "mean_over_rounds"),
        ),
    ],
    claims=[
        Claim(
            "FedCL's lead over FedAvg and FedMatch is larger at 1% labels than at 20%",
            [
                ([At("FedCL", *_FEWEST), At(rival, *_MOST)], [At(rival, *_FEWEST), At("FedCL", *_MOST)])
                for rival in ("FedAvg", "FedMatch")
            ],
        ),
        Claim(
            "FedCL leads both by at least 15 points at every number of clients",
            beats("FedCL", ["FedAvg", "FedMatch"], [str(count) for count in _COUNTS], panel=_CLIENTS),
            margin=15,
        ),
    ],
)

_SELF, _LARGE = "(a) Self-distillation", "(b) A ResNet-152 teacher"
FIGURE9 = Experiment(
    "fedcl-figure9",
    "FedCL Figure 9: distilled against fine-tuned",
    "sweep",
    "The runs of Table 2. A fine-tuned model is the global one, scored on each client's class mix. Students have no "
    f"projection head. In (b) the teacher is ResNet-152 (3×), and the floors are ResNet-50's. {PERSONALISED}",
    panels=[
        Panel(rows, FRACTIONS, title, "labels at the server", settings, smoke_columns=FRACTIONS[1:])
        for title, settings, rows in [
            (_SELF, {}, [Row("Distilled", "fedcl"), Row("Fine-tuned", "fedcl", measure="before_distilling")]),
            (
                _LARGE,
                RESNET50,
                [
                    Row("Distilled ResNet-50", "fedcl", RESNET152),
                    Row("Fine-tuned ResNet-50", "fedcl", measure="before_distilling"),
                    Row("Fine-tuned teacher", "fedcl", RESNET152, measure="before_distilling"),
                ],
            ),
        ]
    ],
    claims=[
        Claim(
            "A large teacher's student beats the same network fine-tuned",
            beats("Distilled ResNet-50", ["Fine-tuned ResNet-50"], BOTH, panel=_LARGE),
        )
    ],
)

EXPERIMENTS = [
    TABLE1,
    TABLE2,
    TABLE3,
    diagram(1, "unlabelled images at the clients, a few labels at the server"),
    diagram(2, "the three stages"),
    diagram(
        3,
        "RandAugment's operations as the magnitude grows",
        "The kit's own operations, applied in turn to sample photos that scikit-learn ships: china.jpg by "
        "danielbuechele and flower.jpg by vultilion, both on Flickr under CC BY 2.0.",
    ),
    diagram(4, "contrastive pretraining on one client"),
    diagram(5, "personalised distillation on one client"),
    FIGURE6,
    FIGURE7,
    FIGURE8,
    FIGURE9,
]
