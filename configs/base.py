"""Every setting with its default, and the four presets. docs/reference.md explains each key."""

from typing import Any

from ml_collections import ConfigDict

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "small": {
        "num_frames": 8,
        "image_size": 112,
        "init": "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "random_model": {"width": 192, "depth": 12, "heads": 3, "mlp_width": 768},
        "epochs": 5,
        "choose_epoch": "last",
        "batch_size": 8,
        "learning_rate": 1e-4,
        "micro_batch": 4,
    },
    "athlete": {
        "crop": "athlete",
        "cues": "both",
        "freeze": True,
        "num_frames": 16,
        "image_size": 168,
        "init": "facebook/dinov2-small",
        "random_model": {"width": 384, "depth": 12, "heads": 6, "mlp_width": 1536, "patch": 14},
    },
    "tiny": {
        "num_frames": 4,
        "image_size": 48,
        "init": "random",
        "random_model": {"width": 48, "depth": 2, "heads": 2, "mlp_width": 96, "patch": 8},
        "epochs": 20,
        "batch_size": 8,
        "learning_rate": 1e-3,
        "micro_batch": 8,
    },
}


def run(preset: str = "paper", **row: Any) -> ConfigDict:
    """A locked config of one run. `row` sets keys of `augment`."""
    config = ConfigDict()
    config.name = ""  # the config file's name, unless set

    config.repeats = 1
    config.baseline = False

    config.target = "label"  # any of the class columns
    config.window = "contact"
    config.num_frames = 32
    config.image_size = 224
    config.before_contact = 15
    config.contact_jitter = 0
    config.crop = "none"
    config.cues = "looks"
    config.pose_init = "mediapipe"
    config.split = "grouped"
    config.group_by = "auto"
    config.num_folds = 5
    config.train_share = 1.0

    config.augment = ConfigDict()
    config.augment.balance = True
    config.augment.share = 0.0  # of each class that is transformed, at least
    config.augment.noise = False
    config.augment.brightness = "none"
    config.augment.rotate = "none"
    config.augment.flip = "none"
    config.augment.noise_sigma = 0.1  # of the range of a pixel
    config.augment.brighter = 1.5
    config.augment.darker = 0.5
    config.augment.degrees = 45.0

    config.init = "kinetics400"
    config.freeze = False
    config.random_model = ConfigDict({"width": 768, "depth": 12, "heads": 12, "mlp_width": 3072, "patch": 16})
    config.dropout = 0.0

    config.loss = "focal"
    config.miss_cost = 2.0  # under loss=weighted, where a false alarm costs 1
    config.focal_gamma = 1.6
    config.focal_alpha = 0.6  # for risky clips; safe ones get 1 - alpha
    config.epochs = 50
    config.batch_size = 16
    config.learning_rate = 5e-5
    config.weight_decay = 0.01
    config.clip_norm = 1.0
    config.warmup = 0.1
    config.choose_epoch = "macro_f1"
    config.patience = 10
    config.min_gain = 0.001
    config.seed = 0

    config.precision = "auto"
    config.micro_batch = 0  # as many clips as fit
    config.remat = False
    config.keep_weights = True

    config.lock()
    if preset not in PRESETS:
        raise ValueError(f"there is no preset {preset!r}; choose one of {', '.join(PRESETS)}")
    config.update(PRESETS[preset])
    config.augment.update(row)
    return config


def study(preset: str, runs: dict[str, dict[str, Any]]) -> ConfigDict:
    """A locked config of a study: the settings that its runs share, and what each run changes."""
    config = run(preset)
    with config.unlocked():
        config.runs = list(runs.items())  # a ConfigDict would sort them, and trial numbers follow this order
    return config
