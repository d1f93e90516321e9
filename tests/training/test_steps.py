import functools
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

from vivit_tackle.models import vivit
from vivit_tackle.models.compute import Compute
from vivit_tackle.models.vivit import Architecture, ViViT
from vivit_tackle.training import compiling, steps
from vivit_tackle.training.losses import Objective, clip_losses

SMALL = Architecture(16, 2, 2, 32, (2, 8, 8), (1, 2, 2), classes=2)
FOCAL = Objective.focal(1.6, 0.6)
HYPER = steps.Hyper(*np.float32([1e-3, 0.01, 1.0]), FOCAL, np.uint32(0))
CLIPS = np.random.default_rng(0).integers(0, 256, (7, 2, 16, 16, 3), np.uint8)
LABELS = np.array([1, 0, 0, 1, 0, 0, 1])


@pytest.fixture(scope="module")
def params():
    return jax.device_get(jax.jit(vivit.random_params, static_argnums=0)(SMALL, jax.random.key(0)))


def padded(compiled):
    rows = np.arange(compiled.own_share.stop)
    return steps.Batch(CLIPS[rows % 7], LABELS[rows % 7].astype(np.int32), rows < 7)


@jax.jit
@jax.value_and_grad
def one_big_batch(params):
    return clip_losses(ViViT(SMALL).apply({"params": params}, CLIPS), LABELS, FOCAL).mean()


@pytest.mark.parametrize(
    ("prob_risky", "label", "expected"),
    [
        (0.5, 1, 0.137192),  # 0.6 x 0.5^1.6 x 0.693147
        (0.9, 1, 0.001588),  # 0.6 x 0.1^1.6 x 0.105361
        (0.9, 0, 0.778151),  # 0.4 x 0.9^1.6 x 2.302585
        (0.2, 0, 0.006797),  # 0.4 x 0.2^1.6 x 0.223144
    ],
)
def test_focal_loss_matches_worked_values(prob_risky, label, expected):
    logits = np.log([[1 - prob_risky, prob_risky]]) + 3
    assert clip_losses(logits, np.array([label]), FOCAL)[0] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 1.6])
def test_focal_loss_has_a_finite_gradient_at_certainty(gamma):
    logits = np.float32([[-1e4, 1e4], [1e4, -1e4]])  # p = 1, then p = 0
    gradient = jax.grad(lambda logits: clip_losses(logits, np.array([1, 1]), Objective.focal(gamma, 0.6)).sum())(logits)
    np.testing.assert_allclose(gradient, [[0, 0], [0.6, -0.6]], atol=1e-6)


@pytest.mark.parametrize("cost", [1.0, 3.0])
def test_cross_entropy_is_optaxs_with_a_miss_costing_more(cost):
    logits = np.random.default_rng(0).normal(0, 3, (7, 2))
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, LABELS) * np.where(LABELS, cost, 1)
    np.testing.assert_allclose(clip_losses(logits, LABELS, Objective.cross_entropy(cost)), expected, atol=1e-5)


def test_the_ordinal_loss_puts_the_scores_in_order_and_keeps_the_meaning_of_prob_risky():
    scores = np.repeat([0, 1, 2, 3], [100, 200, 400, 300])
    objective, margins = Objective.ordinal(2 - scores), np.linspace(-3, 3, 601)
    logits = np.outer(margins, [0, 1])
    losses = np.array([clip_losses(logits, np.full(601, 2 - score), objective) for score in range(4)])
    assert np.all(np.diff(margins[losses.argmin(axis=1)]) < 0)
    assert margins[losses[scores].mean(axis=0).argmin()] == pytest.approx(np.log(300 / 700), abs=0.01)


@pytest.mark.parametrize(("micro_batch", "remat"), [(4, False), (3, False), (1, True)])
def test_two_devices_and_accumulation_give_one_big_batchs_gradients(params, micro_batch, remat):
    model = ViViT(SMALL, Compute(remat=remat))
    compiled = compiling.for_these_devices(model, 8, micro_batch)  # seven clips, so one row is padding
    assert compiled.mesh.size == 2
    arguments = (params, padded(compiled), HYPER)
    step = functools.partial(steps.loss_and_gradients, model, compiled.micro_batch)
    ours = steps.on_devices(step, compiled.mesh, arguments)(*arguments)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5, rtol=0), ours, one_big_batch(params))


def test_steps_are_adamw_on_clipped_gradients(params):
    hyper = HYPER._replace(clip_norm=np.float32(0.05), weight_decay=np.float32(0.5))
    optimizer = optax.chain(optax.clip_by_global_norm(0.05), optax.adamw(1e-3, weight_decay=0.5))
    expected, moments, update = params, jax.jit(optimizer.init)(params), jax.jit(optimizer.update)
    compiled = compiling.for_these_devices(ViViT(SMALL), 8, 4)
    state = steps.to_devices(compiled.mesh, steps.initial_state(params))
    for _ in range(3):
        state, _ = compiled.train(state, padded(compiled), hyper)
        updates, moments = update(one_big_batch(expected)[1], moments, expected)
        expected = jax.tree.map(np.add, expected, updates)
    for name in ("embedding", "output_projection"):
        np.testing.assert_allclose(state.params[name]["kernel"], expected[name]["kernel"], atol=2e-5)


def test_evaluation_gives_each_clip_once_and_in_order(params):
    compiled = compiling.for_these_devices(ViViT(SMALL, dropout=0.5), 9, 2)
    logits = compiled.evaluate(params, padded(compiled))
    np.testing.assert_allclose(logits[:7], jax.jit(ViViT(SMALL).apply)({"params": params}, CLIPS), atol=1e-5)


def test_the_rate_warms_up_for_a_tenth_and_then_follows_a_cosine():
    rates = steps.learning_rates(5e-5, 0.1, 200)
    np.testing.assert_allclose(rates[[0, 10, 20, 110, 199]], [0, 2.5e-5, 5e-5, 2.5e-5, 0], atol=1e-8)


def test_the_microbatch_is_the_largest_that_xlas_own_figure_says_will_fit():
    mesh, model = steps.mesh_of(jax.devices()[:1]), ViViT(Architecture(16, 1, 2, 32, (2, 8, 8), (4, 4, 4), classes=2))
    whole = compiling.largest_that_fits(model, mesh, 16, limit=2**30)
    arguments, working = whole.memory
    limit = arguments + working // 2
    part = compiling.largest_that_fits(model, mesh, 16, limit)
    assert (whole.micro_batch, sum(part.memory) < limit, 4 <= part.micro_batch < 8) == (16, True, True)


def test_the_paper_step_lowers_for_a_tpu_with_splash_attention_both_ways(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    model = ViViT(Architecture(depth=2, classes=2), Compute("bfloat16", "splash"))
    clips = jax.ShapeDtypeStruct((2, 32, 224, 224, 3), np.uint8)
    gradient = jax.jit(jax.grad(lambda params, clips: model.apply({"params": params}, clips).sum()))
    text = gradient.trace(vivit.param_shapes(model.architecture), clips).lower(lowering_platforms=("tpu",)).as_text()
    assert text.count("@tpu_custom_call") == 3  # forwards, for the queries, and for the keys and values
    assert "3200x3200" not in text


def test_the_model_and_the_step_import_without_the_data_libraries():
    check = "import sys, vivit_tackle.training.compiling; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert {"tensorflow_datasets", "grain", "av", "ml_collections", "cv2", "tensorflow", "torch"}.isdisjoint(loaded)
