"""Made-up text with the word frequencies of real text, so that a search index gets no easy ride."""

import random
from functools import cache

COMMON = (
    "the to and a your is of for we order it on you in was can please with have account delivery payment "
    "refund parcel invoice address thanks today tracking café größe 配送 warranty receipt delayed"
).split()
SYLLABLES = [
    start + vowel + end for start in "bcdfghklmnprstvw" for vowel in "aeiou" for end in ("", *"nrst")
]
ACCENTS = str.maketrans("aeou", "àéöü")
DISTINCT_WORDS = 100_000


def _invent(rng: random.Random) -> str:
    kind = rng.random()
    if kind < 0.03:
        return "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(rng.randint(2, 6)))
    word = "".join(rng.choices(SYLLABLES, k=rng.randint(2, 3)))
    return word.translate(ACCENTS) if kind < 0.08 else word


@cache
def _bag() -> list[bytes]:
    """Repeat each word in inverse proportion to its rank: a plain draw is far faster than a weighted one."""
    rng = random.Random(0)
    words = COMMON + [_invent(rng) for _ in range(DISTINCT_WORDS - len(COMMON))]
    return [copy for rank, word in enumerate(words, 1) for copy in [word.encode()] * (len(words) // rank)]


def text_bytes(rng: random.Random, size: int) -> bytes:
    """Return exactly `size` bytes of UTF-8: whole words, then full stops."""
    text = b""
    while len(text) < size:
        text += b" ".join(rng.choices(_bag(), k=size // 6 + 2)) + b" "
    return text[:size].rpartition(b" ")[0].ljust(size, b".")


def text(rng: random.Random, size: int) -> str:
    return text_bytes(rng, size).decode()
