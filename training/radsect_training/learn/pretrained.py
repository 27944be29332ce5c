"""The vocabulary, and a pretrained vector for each word. Only rebuilding the model needs this."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from radsect.model.features import Lexicon, Vocabulary
from radsect_training.data.labelled import Draft

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # Apache-2.0
_BUCKETS = 1 << 15
_WORDS_AT_ONCE = 512


def vocabulary(drafts: Sequence[Draft]) -> Vocabulary:
    """The English words of the corpus, and the encoder's own whole words."""
    lexicon = Lexicon()
    labels = [label for draft in drafts for label in draft.labels if not label.unfamiliar]
    lexicon.numbers([text for label in labels for text in (label.text, label.heading)])
    pieces = AutoTokenizer.from_pretrained(ENCODER).get_vocab()
    general = {piece for piece in pieces if piece.isascii() and piece.isalpha()}
    return Vocabulary(sorted(general | {word for word in lexicon.tokens if word.strip()}), _BUCKETS)


def vectors(words: Sequence[str]) -> Tensor:
    """What the encoder makes of each word alone, centred and scaled."""
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    order = torch.tensor([len(ids) for ids in tokenizer(list(words))["input_ids"]]).argsort(
        stable=True
    )
    found = torch.zeros(len(words), encoder.config.hidden_size)
    with torch.no_grad():
        for rows in torch.split(order, _WORDS_AT_ONCE):
            batch = tokenizer([words[row] for row in rows], padding=True, return_tensors="pt")
            mask = batch["attention_mask"][..., None]
            found[rows] = (encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
    return torch.nn.functional.normalize(found - found.mean(0)) * 4
