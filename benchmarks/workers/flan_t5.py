"""Fine-tunes flan-t5-small for a fixed time, decodes the test records, and times single records."""

import json
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from timing import JOB, print_result
from tokenizers import AddedToken, pre_tokenizers
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

_MODEL_NAME = "google/flan-t5-small"
_BATCH_TOKENS, _POOL_SIZE, _WARM_UP_FRACTION = 600, 256, 0.05
_DECODING_BATCH_SIZE, _BEAM_SIZE = 16, 5


class Codec:
    """The model's tokenizer, with the characters and indentation of `texts` that it lacks."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.tokenizer = tokenizer = AutoTokenizer.from_pretrained(_MODEL_NAME)
        # By default, a space is inserted after each added token.
        tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        characters = sorted(set("".join(texts)) - {" "})
        missing = [c for c in characters if self.decode(self.encode(c)) != c]
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in [*missing, "    "]])

    def encode(self, text: str) -> list[int]:
        return self.tokenizer(text).input_ids

    def decode(self, ids: Sequence[int]) -> str:
        tokens = self.tokenizer.convert_ids_to_tokens(ids, skip_special_tokens=True)
        return "".join(tokens).replace("▁", " ").removeprefix(" ")


def pad(rows: Sequence[list[int]], fill_value: int = 0) -> Any:
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, fill_value)


def generate_batches(pairs: list[tuple[list[int], list[int]]]) -> Iterator[tuple]:
    """Yield (sources, targets) of similar length, forever."""
    rng = random.Random(0)
    size = max(round(_BATCH_TOKENS * len(pairs) / sum(len(s) + len(t) for s, t in pairs)), 2)
    while True:
        pool = sorted(rng.sample(pairs, min(_POOL_SIZE, len(pairs))), key=lambda x: len(x[1]))
        for start in rng.sample(starts := range(0, len(pool), size), len(starts)):
            yield tuple(zip(*pool[start : start + size], strict=True))


def train(model: Any, pairs: list[tuple[list[int], list[int]]]) -> int:
    """Train with a linear warm-up and decay, and return the number of examples seen."""
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    start_time, example_count = time.monotonic(), 0
    for sources, targets in generate_batches(pairs):
        if (fraction := (time.monotonic() - start_time) / (60 * JOB["minutes"])) >= 1:
            break
        factor = min(fraction / _WARM_UP_FRACTION + 0.05, 1 - fraction)
        optimizer.param_groups[0]["lr"] = JOB["learning_rate"] * factor
        inputs = pad(sources)
        model(inputs, inputs != 0, labels=pad(targets, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        example_count += len(sources)
    return example_count


def main() -> None:
    data = json.loads(Path(JOB["data"]).read_bytes())
    codec = Codec([text for pair in data["train"] for text in pair])
    pairs = [(codec.encode(source), codec.encode(code)) for source, code in data["train"]]
    torch.manual_seed(0)
    # It stays in evaluation mode: a run sees about one epoch, so dropout would only slow it.
    model = AutoModelForSeq2SeqLM.from_pretrained(_MODEL_NAME)
    if len(codec.tokenizer) > model.config.vocab_size:
        model.resize_token_embeddings(len(codec.tokenizer))
    example_count = train(model, pairs)
    max_length = int(1.25 * statistics.quantiles([len(target) for _, target in pairs], n=50)[-1])

    def decode(sources: Sequence[str]) -> list[str]:
        inputs = pad(list(map(codec.encode, sources)))
        options = {"num_beams": _BEAM_SIZE, "max_new_tokens": max_length}
        rows = model.generate(inputs, attention_mask=inputs != 0, **options)
        return list(map(codec.decode, rows.tolist()))

    outputs: dict[str, str] = {}
    sources = sorted(set(data["test"]), key=len)
    for start in range(0, len(sources), _DECODING_BATCH_SIZE):
        batch = sources[start : start + _DECODING_BATCH_SIZE]
        outputs.update(zip(batch, decode(batch), strict=True))
    torch.set_num_threads(1)
    seconds = []
    for source in data["test"][: JOB["latency_records"]]:
        start_time = time.perf_counter()
        decode([source])
        seconds.append(time.perf_counter() - start_time)
    Path(JOB["outputs"]).write_text(json.dumps([outputs[source] for source in data["test"]]))
    is_lossless = [codec.decode(codec.encode(code)) == code for _, code in data["train"]]
    print_result(
        examples_seen=example_count,
        parameters=model.num_parameters(),
        median_ms=round(1000 * statistics.median(seconds), 1),
        lossless_fraction=round(statistics.mean(is_lossless), 3),
    )


main()
