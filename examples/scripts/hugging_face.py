"""A Hugging Face `Trainer` inside a function. A tiny GPT-2 learns to count, so nothing is downloaded."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed

ROWS = [{"input_ids": row, "labels": row} for row in (torch.arange(64)[:, None] + torch.arange(16)) % 64]


def main(optimizer, seed, report, folder, steps=30):
    class Report(TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **more):
            report(state.global_step, val_loss=metrics["eval_loss"])

    set_seed(seed)
    config = GPT2Config(vocab_size=64, n_positions=16, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    arguments = TrainingArguments(
        folder,
        max_steps=steps,
        eval_strategy="steps",
        eval_steps=10,
        eval_on_start=True,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=seed,
    )
    Trainer(
        model,
        arguments,
        train_dataset=ROWS[::2],
        eval_dataset=ROWS[1::2],
        optimizers=(optimizer(model), None),
        callbacks=[Report()],
    ).train()
