"""GoEmotions is kept as published."""

from affectscope.data.public.sources import single

RECIPES = [
    single("emotions.txt", "labels.txt"),
    *(single(file, file) for file in ("train.tsv", "dev.tsv", "test.tsv")),
]
