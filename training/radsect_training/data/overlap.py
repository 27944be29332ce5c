"""Finds sentences of an evaluation file that the corpus nearly repeats."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from radsect.text.headings import normalised

#: Shorter sentences are the stock phrases that every radiologist shares.
SHORTEST_WORDS = 10
_ALIKE = 0.85


def near_duplicates(sentences: Iterable[str], corpus: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pairs that share 85% of their words, in order. Numbers and punctuation do not count."""
    words_of = {text: normalised(text).split() for text in corpus}
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for text, words in words_of.items():
        for pair in set(pairwise(words)):
            holders[pair].append(text)
    for sentence in sentences:
        words = normalised(sentence).split()
        if len(words) < SHORTEST_WORDS:
            continue
        shared = Counter(text for pair in set(pairwise(words)) for text in holders.get(pair, ()))
        for text, pairs in shared.items():
            if (
                3 * pairs >= len(words)
                and SequenceMatcher(None, words, words_of[text]).ratio() >= _ALIKE
            ):
                yield sentence, text
