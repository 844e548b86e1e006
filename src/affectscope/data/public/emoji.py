"""TweetEval's emoji task, with the user names and mail addresses that it missed masked."""

import re

from affectscope.data.public.sources import single

SPLITS = ("train", "val", "test")
ACCOUNT = re.compile(rb"[\w.+-]+@(?!user\b)[\w-]+(?:\.[\w-]+)+|@\w+")


def _masked(tweets: bytes) -> bytes:
    return ACCOUNT.sub(b"@user", tweets)


RECIPES = [
    single("mapping.txt", "mapping.txt"),
    single("deepmoji_emoji_unicode.csv", "emoji_unicode.csv"),
    *(single(f"{split}_labels.txt", f"{split}_labels.txt") for split in SPLITS),
    *(single(f"{split}_text.txt", f"{split}_text.txt", _masked) for split in SPLITS),
]
