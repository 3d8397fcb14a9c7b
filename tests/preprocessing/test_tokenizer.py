"""Normalization, tokenization and copy candidates."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import build_test_vocabulary, create_single_field_task

from lpn_tf.core.schema import Example, Field, Schema
from lpn_tf.preprocessing.alignment import split_pieces
from lpn_tf.preprocessing.copy_candidates import StopRule
from lpn_tf.preprocessing.field_profile import FieldProfile
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.preprocessing.record_tokenizer import RecordTokenizer
from lpn_tf.preprocessing.vocabulary import Vocabulary


def tokenize(text, level="pieces", predictor="token:exact"):
    vocabulary = Vocabulary({predictor: [True]}, [FieldProfile()], level)
    return RecordTokenizer(Schema((Field("text"),)), vocabulary)(tf.constant([[text]]))


def get_tokens(text, level="pieces"):
    return [token.decode() for token in tokenize(text, level).source.text[0].numpy()]


@pytest.mark.parametrize(
    ("text", "pieces", "words"),
    [
        ("parseHTTPReply2 a_b", "parse HTTP Reply 2 a _ b", "parseHTTPReply2 a_b"),
        ("{G}: Élan’s", "{ G } : Élan ' s", "{G} : Élan ' s"),
        ("get名前\r\nДом", "get 名 前 Дом", "get名前 Дом"),
        ("ชื่อ שלום ๑๒", "ชื่ อ שלום ๑๒", "ชื่อ שלום ๑๒"),
        (b"a\xffb", "a \ufffd b", "a \ufffd b"),
    ],
)
def test_records_and_code_are_split_alike(text, pieces, words):
    assert get_tokens(text) == pieces.split()
    assert get_tokens(text, "words") == words.split()
    if isinstance(text, str):
        code_pieces = [piece.decode() for piece in split_pieces(text.replace("’", "'"))]
        assert [piece for piece in code_pieces if piece.strip()] == pieces.split()


def test_an_empty_field_has_one_empty_token():
    assert get_tokens(" \n") == [""]


@pytest.mark.parametrize(
    ("predictor", "text", "expected"),
    [
        ("token:exact", "a_b c", ["a", "_", "b", "c"]),
        ("identifier:exact", "f(my_Var2, x)", ["f", "my_Var2", "x"]),
        ("quotation:exact", "it's 'a  b' or r\"c'd\"", ["a  b", "c'd"]),
        ("field:exact", "a,  b\nc", ["a,  b\nc"]),
        ("field:lower", "ÉCOLE Two", ["école two"]),
        ("field:upper", "école two", ["ÉCOLE TWO"]),
        ("field:title", "école's two", ["École's Two"]),
        ("field:pascal", "Thief's edge, mk-2", ["ThiefsEdgeMk2"]),
        ("field:camel", "Max retry count", ["maxRetryCount"]),
        ("field:snake", "maxRetry (user's)", ["max_retry_users"]),
        ("field:snake", "名前 山田", ["名前_山田"]),
        ("field:constant", "дом 7", ["ДОМ_7"]),
        ("field:kebab", "Dark Mode", ["dark-mode"]),
        ("field:exact", "", []),
    ],
)
def test_each_predictor_has_the_expected_candidates(predictor, text, expected):
    candidates = tokenize(text, "pieces", predictor).candidates
    ends = np.flatnonzero(candidates.stop_rule[0] == StopRule.REQUIRED.value) + 1
    parts = np.split(candidates.text[0].numpy(), ends)[:-1]
    assert [b"".join(part).decode() for part in parts] == expected
    assert np.flatnonzero(candidates.can_start[0]).tolist() == [0, *ends][:-1]


def test_byte_cells_start_and_stop_at_token_boundaries():
    candidates = tokenize("é ab", "bytes").candidates
    assert candidates.text[0].numpy().tolist() == [b"\xc3", b"\xa9", b"a", b"b"]
    assert candidates.can_start[0].numpy().tolist() == [True, False, True, False]
    assert candidates.stop_rule[0].numpy().tolist() == [StopRule.FORBIDDEN, StopRule.REQUIRED] * 2


@pytest.mark.parametrize(("training_text", "token_count"), [("name", 1), ("名前", 3)])
def test_an_unspaced_script_is_split_only_if_training_has_one(training_text, token_count):
    schema, examples = create_single_field_task([(f"{training_text} {n}", "x") for n in range(3)])
    _, vocabulary = build_test_vocabulary("lpn-plus", schema, examples)
    (features,) = Preprocessor(schema, vocabulary).encode([Example(("山田川",), "x")])
    assert len(features.tokens) == token_count
