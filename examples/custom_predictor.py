"""Add a copy predictor, and train a model that uses it with `fit` and a callback.

No built-in style turns "Billing Invoice" into `billing.invoice`, so this registers one.
"""

import random
from typing import Any

from lpn_tf.models import CodeGenerator  # isort: skip (it starts TensorFlow with fast settings)

import keras
import tensorflow as tf

from lpn_tf.data.tape import STYLES, Style, Tokens


def apply_dotted_style(tokens: Tokens) -> Style:
    """Spell words in lower case, separated by dots, and drop punctuation."""
    text = tf.where(tokens.alphanumeric, tokens.lower, "")
    return Style(text, separator=tf.fill(tf.shape(text), "."))


class StopWhenExact(keras.callbacks.Callback):
    """Stops training once the model generates the code of all `rows`."""

    def __init__(self, rows: list[dict[str, str]]) -> None:
        super().__init__()
        self._rows = rows

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        pairs = zip(self._rows, self.model.generate(self._rows, beam=1), strict=True)
        exact_count = sum(row["code"] == output.code for row, output in pairs)
        print(
            f"epoch {epoch + 1}: loss {logs['loss']:.2f}, {exact_count} of {len(self._rows)} exact"
        )
        self.model.stop_training = exact_count == len(self._rows)


def create_row(rng: random.Random) -> dict[str, str]:
    """Return a random component name and its code."""
    words = ["".join(rng.choices("abdeiklmnorstu", k=5)) for _ in range(rng.randint(1, 3))]
    return {"component": " ".join(words).title(), "code": f'log = getLogger("{".".join(words)}")'}


def main() -> None:
    STYLES["dotted"] = apply_dotted_style
    keras.utils.set_random_seed(0)
    rng = random.Random(0)
    train_rows, dev_rows = ([create_row(rng) for _ in range(count)] for count in (300, 20))

    settings = {"predictors": "field:dotted", "width": 32, "encoder_layers": 1, "decoder_layers": 1}
    model = CodeGenerator.from_examples(train_rows, settings=settings)
    model.compile(optimizer=keras.optimizers.Adam(0.01))
    dataset = model.create_dataset(train_rows)
    model.fit(dataset, epochs=20, callbacks=[StopWhenExact(dev_rows)], verbose=0)
    print(model.generate([{"component": "Zebra Finch Nest"}])[0].code)


if __name__ == "__main__":
    main()
