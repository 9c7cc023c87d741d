"""A Hugging Face model, with its own loss and a padding collator."""

from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

from stepsweep.workers import Task

TEXTS = [f"{'so ' * (at % 5)}{word} film" for at, word in enumerate(["a dull", "a fine", "an awful", "a lovely"] * 16)]


def reviews(name="sentence-transformers/all-MiniLM-L6-v2"):
    tokenizer = AutoTokenizer.from_pretrained(name)
    rows = [{**tokenizer(text), "labels": at % 2} for at, text in enumerate(TEXTS)]
    return Task(
        model=lambda: AutoModelForSequenceClassification.from_pretrained(name, num_labels=2),
        train=DataLoader(rows, batch_size=8, collate_fn=DataCollatorWithPadding(tokenizer)),
        batch_loss=lambda model, batch: model(**batch).loss,
    )
