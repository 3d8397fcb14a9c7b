"""Trains OpenNMT-tf for a fixed time, in its own environment."""

import collections
import time
from pathlib import Path

import opennmt
import pyonmttok
import tensorflow as tf
import tensorflow_addons as tfa
from timing import JOB, measure_throughput, print_result

DIRECTORY = Path(JOB["directory"])
UNITS = 1200 if JOB["dataset"] == "hearthstone_cards" else 4000


def prepare_data() -> None:
    """Learns byte-pair units on both sides together, and applies them."""
    if (DIRECTORY / "target.vocab").exists():
        return
    learner = pyonmttok.BPELearner(
        pyonmttok.Tokenizer("conservative", joiner_annotate=True), symbols=UNITS
    )
    for side in ("source", "target"):
        learner.ingest_file(str(DIRECTORY / f"train.{side}"))
    tokenizer = learner.learn(str(DIRECTORY / "units"))
    for side in ("source", "target"):
        path = DIRECTORY / f"train.{side}"
        tokenizer.tokenize_file(str(path), f"{path}.units")
        counts = collections.Counter((DIRECTORY / f"train.{side}.units").read_text("utf-8").split())
        words = ["<blank>", "<s>", "</s>", *(word for word, _ in counts.most_common())]
        (DIRECTORY / f"{side}.vocab").write_text("\n".join(words) + "\n", "utf-8")


def build_model() -> opennmt.models.SequenceToSequence:
    """An attentional LSTM with the paper's sizes, or a Transformer with those of `lpn-plus`."""
    embedder = opennmt.inputters.WordEmbedder
    if JOB["config"] == "lpn":
        return opennmt.models.SequenceToSequence(
            embedder(300),
            embedder(100),
            opennmt.encoders.LSTMEncoder(1, 300, bidirectional=True, dropout=0.3),
            opennmt.decoders.AttentionalRNNDecoder(
                1, 300, attention_mechanism_class=tfa.seq2seq.BahdanauAttention, dropout=0.3
            ),
        )
    return opennmt.models.Transformer(
        embedder(128),
        embedder(128),
        num_layers=(2, 3),
        num_units=128,
        num_heads=4,
        ffn_inner_dim=256,
    )


def main() -> None:
    prepare_data()
    model = build_model()
    vocabularies = {f"{s}_vocabulary": str(DIRECTORY / f"{s}.vocab") for s in ("source", "target")}
    model.initialize(vocabularies, params={"average_loss_in_time": True})
    files = (str(DIRECTORY / f"train.{side}.units") for side in ("source", "target"))
    dataset = model.examples_inputter.make_training_dataset(
        *files, batch_size=20, shuffle_buffer_size=-1, length_bucket_width=16
    )
    batches, rate = iter(dataset), tf.Variable(0.0)
    optimizer = tf.keras.optimizers.legacy.Adam(rate, beta_2=0.98)

    @tf.function(input_signature=dataset.element_spec)
    def train(source: dict, target: dict) -> tf.Tensor:
        model.train(source, target, optimizer)
        return tf.size(source["length"])

    model.create_variables(optimizer)
    train(*next(batches))
    start_time = time.monotonic()

    def step() -> float:
        done = min((time.monotonic() - start_time) / JOB["seconds"], 1)
        rate.assign(2e-3 * min(done / 0.05, 1) * (1 - done))
        return float(train(*next(batches)))

    speed = measure_throughput(step, JOB["seconds"])
    print_result(examples_per_second=speed, parameters=model.count_params())


main()
