"""Encoders unlike BERT, each made tiny and saved to a folder."""

import io

import pytest
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from stepsweep.service.sweeps import views
from stepsweep.sweeps.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inspects_here")]

TEXTS = [f"{'very ' * (at % 7) ** 2}{['bad', 'good'][at % 2]} day{' </s> and more' * (at == 20)}" for at in range(24)]
TINY = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def by_words(folder, **special):
    words = ["<unk>", "<pad>", "</s>", "very", "bad", "good", "day"]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)


def by_sentencepiece(folder):
    import sentencepiece

    model = io.BytesIO()
    options = {"vocab_size": 25, "hard_vocab_limit": False, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=model, minloglevel=2, **options
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer", "extra_ids": 0}')


def padded(folder):
    by_words(folder, pad_token="<pad>")


def t5():
    return transformers.T5Config(
        vocab_size=40, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
    )


def gpt2():
    return transformers.GPT2Config(vocab_size=40, n_embd=16, n_layer=1, n_head=2, bos_token_id=2, eos_token_id=2)


def submit(direct, folder, config, tokenizer, **more):
    transformers.AutoModel.from_config(config()).save_pretrained(folder / "encoder")
    tokenizer(folder / "encoder")
    (folder / "texts.csv").write_text("text,label\n" + "".join(f"{text},{at % 2}\n" for at, text in enumerate(TEXTS)))
    task = {"model": "bert", "data": str(folder / "texts.csv"), "validation": 0, "pretrained": str(folder / "encoder")}
    return direct.submit(task=task, optimizers=["adam"], lr=1e-2, seeds=1, steps=30, batch_size=8, **more)


@pytest.mark.parametrize(
    ("config", "tokenizer", "precision"),
    [
        (t5, by_sentencepiece, None),
        (gpt2, lambda folder: by_words(folder, eos_token="</s>"), None),
        (lambda: transformers.RobertaConfig(**TINY, max_position_embeddings=20), padded, None),
        (lambda: transformers.DebertaV2Config(**TINY), padded, "bfloat16"),
    ],
    ids=["SentencePiece, and T5 on its end token", "no padding token", "few positions", "DeBERTa in bfloat16"],
)
def test_it_trains(direct, tmp_path, config, tokenizer, precision):
    sweep_id = direct.finish(submit(direct, tmp_path, config, tokenizer, precision=precision)).id
    (run,) = direct.runs_of(sweep_id)
    assert run.status == "finished", run.error
    assert run.final["train_loss"] < run.initial["train_loss"]
    said = " ".join(event.message for event in views.events(direct.context, sweep_id, 0, 99))
    assert ("cut at 18 tokens" in said) == (config().model_type == "roberta")


@pytest.mark.parametrize(
    ("config", "tokenizer", "message"),
    [
        (gpt2, by_words, "neither a padding token nor an end token"),
        (lambda: transformers.DebertaConfig(**TINY), padded, "BFloat16"),
    ],
)
def test_one_that_cannot_train_is_refused_at_submission(direct, tmp_path, config, tokenizer, message):
    with pytest.raises(InputError, match=message):
        submit(direct, tmp_path, config, tokenizer, precision="bfloat16")
