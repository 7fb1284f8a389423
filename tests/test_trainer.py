"""Where each loss term's gradient goes, and what must not change an update."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import make_pairs
from datasets import Dataset
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy
from transformers import TrainerCallback, set_seed

from hf_dakd import DAKDError, DAKDTrainer, DAKDTrainingArguments, new_student, with_sources
from hf_dakd.data.labels import LabelSpace
from hf_dakd.data.teacher_columns import Guidance, with_guidance
from hf_dakd.methods import METHODS
from hf_dakd.saving.stripping import strip
from hf_dakd.training import losses
from hf_dakd.training.sampling import MixedSampler
from hf_dakd.training.students import SHAPES

LABELS = LabelSpace(("0", "1"))


def rows_of(count, seed=0, prefix="", unlabelled=0):
    a, b, labels = zip(*make_pairs(count, seed), strict=True)
    labels = [np.nan] * unlabelled + [float(label) for label in labels[unlabelled:]]
    return Dataset.from_dict({"text_a": [prefix + x for x in a], "text_b": [prefix + x for x in b], "label": labels})


def taught_rows(count=24, sources=1):
    generator = np.random.default_rng(0)
    teachers = {
        name: Guidance(
            generator.normal(size=(count, 1)),
            generator.random(count),
            np.ones(count),
            generator.normal(size=(count - 4, size)),
        )
        for name, size in (("first", 5), ("second", 3))
    }
    target = with_guidance(rows_of(count, unlabelled=count // 3), teachers)
    return with_sources(target, [rows_of(count, seed, "z " * seed) for seed in range(1, sources + 1)])


def trainer_for(
    base_model, folder, method="dakd-grl", backbone="conv", rows=None, validation=None, dropout=0.0, **flags
):
    rows = taught_rows(sources=int(METHODS[method].sources)) if rows is None else rows
    set_seed(0)
    model, tokenizer = new_student(backbone, rows, LABELS, method, base_model, dropout=dropout, width=16)
    flags = {"bf16": False, "save_strategy": "no", "disable_tqdm": True, "domain_schedule": "constant"} | flags
    args = DAKDTrainingArguments(str(folder), method=method, **flags)
    return DAKDTrainer(model, args, train_dataset=rows, eval_dataset=validation, processing_class=tokenizer)


def whole_batch(trainer):
    return trainer.train_dataset.batch(np.arange(len(trainer.train_dataset)))


def run(trainer, batch):
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask", "token_type_ids", "domains")}
    outputs = trainer.model(**inputs, domain_weight=trainer.domain_weight)
    return outputs, trainer.loss_terms(outputs, batch, trainer._row_counts(batch))


def gradients(model, loss):
    named = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    found = torch.autograd.grad(loss, list(named.values()), retain_graph=True, materialize_grads=True)
    return dict(zip(named, found, strict=True))


def parts_reached(model, loss):
    names = [name.split(".") for name, gradient in gradients(model, loss).items() if gradient.abs().max() > 0]
    return {".".join(name[: 2 if name[1].isdigit() else 1]) for name in names}


def assert_same_weights(first, second, tolerance=1e-5):
    assert first.keys() == second.keys()
    for name in first:
        torch.testing.assert_close(first[name], second[name], atol=tolerance, rtol=0, msg=name)


def test_each_term_reaches_exactly_its_branches(base_model, tmp_path):
    trainer = trainer_for(base_model, tmp_path)
    _, terms = run(trainer, whole_batch(trainer))
    assert {name: parts_reached(trainer.model, term) for name, term in terms.items()} == {
        "task": {"shared", "private.0", "private.1", "heads.0", "heads.1"},
        "kd": {"shared", "private.0", "heads.0"},
        "hint": {"shared", "hint_projection"},
        "shared_domain": {"shared", "shared_discriminator"},
        "private_domain": {"private.0", "private.1", "private_discriminator"},
    }


def test_maxloss_trains_the_discriminator_and_the_encoder_apart(base_model, tmp_path):
    trainer = trainer_for(base_model, tmp_path, "maxloss")
    _, terms = run(trainer, whole_batch(trainer))
    assert parts_reached(trainer.model, terms["shared_domain"]) == {"shared_discriminator"}
    assert parts_reached(trainer.model, terms["confusion"]) == {"shared"}


def test_the_loss_is_chens_weighted_sum(base_model, tmp_path):
    trainer = trainer_for(base_model, tmp_path, "dakd", hint_weight=0.3, kd_weight=0.7, temperature=2)
    batch = whole_batch(trainer)
    outputs, _ = run(trainer, batch)
    task = losses.task_loss(outputs.logits[8:], batch["labels"][8:], False).mean()
    kd = (losses.soft_kd_loss(outputs.logits, batch["teacher_logits"], 2) * batch["kd_weights"]).sum(1).mean()
    hint = losses.hint_loss(outputs.hints, batch["teacher_hints"], [5, 3])[:20].sum(1).mean()
    torch.testing.assert_close(trainer.compute_loss(trainer.model, batch), task + 0.3 * hint + 0.7 * kd)


def test_unlabelled_rows_give_no_task_loss(base_model, tmp_path):
    trainer = trainer_for(base_model, tmp_path)
    _, terms = run(trainer, trainer.train_dataset.batch(np.arange(8)))
    assert terms["task"] == 0
    assert min(terms["kd"], terms["hint"], terms["shared_domain"]) > 0


def test_gradients_equal_kamaths_equations(base_model, tmp_path, monkeypatch):
    weight = 0.37
    trainer = trainer_for(
        base_model, tmp_path, "grl", "bimpm", with_sources(rows_of(10), [rows_of(6, 1)]), domain_weight=weight
    )
    model, batch = trainer.model, whole_batch(trainer)
    actual = gradients(model, trainer.compute_loss(model, batch))

    monkeypatch.setattr("hf_dakd.models.adversarial.scale_gradient", lambda tensor, factor: tensor)
    outputs, _ = run(trainer, batch)
    domains, source = batch["domains"], batch["domains"] == 1
    l1 = cross_entropy(outputs.shared_domain_logits, domains)
    l2, l3 = (cross_entropy(outputs.private_domain_logits[rows], domains[rows]) for rows in (source, ~source))
    l4, l5 = (losses.task_loss(outputs.logits[rows], batch["labels"][rows], False).mean() for rows in (source, ~source))
    objectives = {
        "private.1.": weight * l2 + l4,
        "private.0.": weight * l3 + l5,
        "shared.": l4 + l5 - weight * l1,
        "shared_discriminator.": l1,
        "private_discriminator.": l2 + l3,
        "heads.": l4 + l5,
    }
    expected = {
        name: gradient
        for prefix, objective in objectives.items()
        for name, gradient in gradients(model, objective).items()
        if name.startswith(prefix)
    }
    assert_same_weights(actual, expected)


def test_reversal_pulls_shared_features_together_and_leaves_private_ones_apart(base_model, tmp_path):
    def shifted(seed):
        """The source opens its questions with words that the target never uses."""
        return rows_of(200, seed, "q x "), rows_of(200, seed + 1, "z 7 ")

    def distances(domain_weight):
        target, source = shifted(0)
        flags = {"domain_weight": domain_weight, "num_train_epochs": 20, "learning_rate": 3e-3}
        trainer = trainer_for(base_model, tmp_path, "grl", rows=with_sources(target, [source]), **flags)
        trainer.train()
        features = []
        for domain, rows in enumerate(shifted(7)):
            ids = trainer.processing_class(list(rows["text_a"]))["input_ids"]
            with torch.no_grad():
                encoded = trainer.model.encode(
                    torch.tensor(np.concatenate(ids)), torch.tensor(list(map(len, ids))), domain
                )
            features.append([encoded.texts.mean(states).numpy() for states in encoded.states])
        return [np.linalg.norm(a.mean(0) - b.mean(0)) for a, b in zip(*features, strict=True)]

    (shared_without, private_without), (shared_with, private_with) = distances(0), distances(1)
    assert shared_with < 0.5 * shared_without
    assert private_with > private_without > shared_with


@pytest.mark.parametrize("backbone", SHAPES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_every_backbone_and_strips_to_the_same_scores(base_model, tmp_path, method, backbone):
    rows = taught_rows(sources=2 * METHODS[method].sources)
    trainer = trainer_for(base_model, tmp_path, method, backbone, rows, max_steps=2, warmup_steps=0)
    before = trainer.model.heads[0].output.weight.clone()
    trainer.train()
    assert not torch.equal(before, trainer.model.heads[0].output.weight)
    stripped, inputs = strip(trainer.model), trainer.processing_class(["my parcel"], ["a refund"], return_tensors="pt")
    torch.testing.assert_close(stripped(**inputs).logits, trainer.model.eval()(**inputs).logits, atol=1e-4, rtol=0)
    training_only = ("discriminator", "hint", "private.1", "heads.1", "poolings.1")
    assert not [name for name in stripped.state_dict() if any(part in name for part in training_only)]


# Plain descent shows any change in the gradient's size, which Adam would hide.
PLAIN = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "max_steps": 5, "domain_schedule": "ramp"}


def test_accumulation_gives_the_update_of_one_large_batch(base_model, tmp_path):
    whole = trainer_for(base_model, tmp_path, per_device_train_batch_size=16, **PLAIN)
    parts = trainer_for(base_model, tmp_path, per_device_train_batch_size=4, gradient_accumulation_steps=4, **PLAIN)
    whole.train(), parts.train()
    assert_same_weights(whole.model.state_dict(), parts.model.state_dict())


def test_two_processes_give_the_update_of_one(base_model, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
    torchrun += ["--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    subprocess.run([*torchrun, __file__, base_model, str(tmp_path)], check=True)
    one = trainer_for(base_model, tmp_path / "one", per_device_train_batch_size=16, **PLAIN)
    one.train()
    assert_same_weights(one.model.state_dict(), load_file(tmp_path / "model.safetensors"))


def test_bf16_stays_close_to_float32(base_model, tmp_path):
    from accelerate.state import AcceleratorState

    results = []
    for bf16 in (True, False):
        AcceleratorState._reset_state()
        trainer = trainer_for(base_model, tmp_path, bf16=bf16, **PLAIN)
        results.append((trainer.train().training_loss, trainer.model.state_dict()))
    assert results[0][0] != results[1][0] == pytest.approx(results[0][0], rel=0.01)
    assert_same_weights(results[0][1], results[1][1], tolerance=0.02)


@pytest.mark.parametrize("step", [3, 6])
def test_resuming_equals_the_uninterrupted_run(base_model, tmp_path, step):
    flags = {"max_steps": 14, "per_device_train_batch_size": 8, "domain_schedule": "ramp", "dropout": 0.1}
    flags |= {"save_strategy": "steps", "save_steps": 3}
    whole, resumed = trainer_for(base_model, tmp_path / "a", **flags), trainer_for(base_model, tmp_path / "b", **flags)
    whole.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "a" / f"checkpoint-{step}"))
    assert_same_weights(whole.model.state_dict(), resumed.model.state_dict(), tolerance=0)


def test_the_best_checkpoint_comes_back_whole(base_model, tmp_path):
    flags = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True, "num_train_epochs": 9}
    flags |= {"metric_for_best_model": "age", "early_stopping_patience": 2}
    trainer = trainer_for(base_model, tmp_path, validation=rows_of(20, 5), **flags)
    trainer.compute_metrics = lambda _: {"age": -trainer.state.epoch}
    trainer.train()
    assert trainer.state.epoch == 3
    best = Path(trainer.state.best_model_checkpoint)
    assert json.loads((best / "trainer_state.json").read_text())["epoch"] == 1
    assert_same_weights(trainer.model.state_dict(), load_file(best / "model.safetensors"), tolerance=0)


def test_terms_and_expertise_reach_trackers(base_model, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    trainer_for(
        base_model, tmp_path, max_steps=2, logging_steps=1, report_to="tensorboard", remove_unused_columns=True
    ).train()
    tags = EventAccumulator(str(next(tmp_path.rglob("events.out*")))).Reload().Tags()["scalars"]
    terms = ("task", "kd", "hint", "shared_domain", "private_domain")
    expected = [
        *(f"{term}_loss" for term in terms),
        "shared_discriminator_accuracy",
        "expertise/first",
        "expertise/second",
    ]
    assert {f"train/{name}" for name in expected} <= set(tags)


def test_compute_loss_accepts_arguments_that_trainer_may_add(base_model, tmp_path):
    trainer = trainer_for(base_model, tmp_path)
    batch = whole_batch(trainer)
    assert trainer.compute_loss(trainer.model, batch, added_later=1) == trainer.compute_loss(trainer.model, batch)


def test_a_loss_that_is_not_finite_stops_training(base_model, tmp_path):
    class Break(TrainerCallback):
        def on_step_end(self, *_, model, **__):
            model.heads[0].output.bias.data.fill_(np.nan)

    trainer = trainer_for(base_model, tmp_path, max_steps=3)
    trainer.add_callback(Break())
    with pytest.raises(DAKDError, match="not finite at step 1"):
        trainer.train()


def test_batches_mix_domains_and_epochs_get_through_a_large_source(base_model, tmp_path):
    rows = with_sources(rows_of(64), [rows_of(192, 1, "z " * 20)])
    tokenised = trainer_for(base_model, tmp_path, "fs", rows=rows).train_dataset
    sampler, seen = MixedSampler(tokenised, 16, seed=0, with_unlabelled=False), set()
    for epoch in range(3):
        sampler.set_epoch(epoch)
        order = np.array(list(sampler))
        assert set(tokenised.domains[order].reshape(-1, 16).sum(1)) == {8}
        seen.update(order)
    assert len(seen) == 256


if __name__ == "__main__":
    worker = trainer_for(sys.argv[1], sys.argv[2], per_device_train_batch_size=8, **PLAIN)
    assert worker.args.world_size == 2
    worker.train()
    worker.save_model()
