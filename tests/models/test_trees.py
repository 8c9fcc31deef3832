"""`save` and `load`."""

import collections
import io
import json
import math
import random
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lanecrypt as lc
from both_formats import in_both_formats
from references import seal, unseal
from tensor_samples import KEY, all_contents, awkward, contents, noise

as_numpy = pytest.importorskip("safetensors.numpy")
Point = collections.namedtuple("Point", "x y")


def saved(tree, key=KEY, **options):
    lc.save(tree, file := io.BytesIO(), key, **options)
    return io.BytesIO(file.getvalue())


def exactly(value):
    """What must survive, in a form that == can compare."""
    if isinstance(value, dict):
        return type(value), [(exactly(key), exactly(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, getattr(value, "_fields", None), [*map(exactly, value)]
    if hasattr(value, "dtype"):
        return type(value), contents(value)
    return type(value), struct.pack("dd", value.real, value.imag) if isinstance(value, float | complex) else value


KEYS = st.none() | st.booleans() | st.integers() | st.text("a.0'\ud800\u00e9") | st.binary(max_size=3)
ARRAYS = st.builds(
    noise, st.lists(st.integers(0, 3), max_size=2).map(tuple), st.sampled_from(["bool", "float16", "int64"])
)
LEAVES = KEYS | st.floats() | st.complex_numbers() | ARRAYS | st.sampled_from([np.float64(0.1), np.int8(-3), np.True_])
TREES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.builds(Point, inner, inner),
        st.dictionaries(KEYS | st.tuples(KEYS), inner, max_size=3),
        st.dictionaries(KEYS, inner, max_size=3).map(collections.OrderedDict),
    ),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TREES)
def test_any_tree_comes_back_exactly(tree):
    assert exactly(lc.load(saved(tree), KEY, framework=None)) == exactly(tree)


def test_awkward_names_and_values():
    first, second = np.ones(2), np.zeros(2)
    tree = {
        "a.b": first,
        "a": {"b": second},
        "__metadata__": b"x",
        1: 2**200,
        1j: None,
        "1": -math.nan,
        "c": collections.Counter([5]),
    }
    assert exactly(lc.load(saved(tree), KEY, framework="numpy")) == exactly(tree)
    assert all_contents(lc.load(saved(awkward()), KEY, framework="numpy")) == all_contents(awkward())


def test_a_scalar_of_ml_dtypes_stays_one():
    scalar = pytest.importorskip("ml_dtypes").bfloat16(0.5)
    assert exactly(lc.load(saved({scalar: scalar}), KEY, framework=None)) == exactly({scalar: scalar})


@in_both_formats
def test_the_inside_is_a_safetensors_file_with_each_tied_tensor_once(kind):
    matrix = noise((30, 30), "float32")
    tree = {
        "model": {"in": matrix, "out": matrix[:], "turned": matrix.T, "rows": matrix[:5]},
        "steps": [np.arange(3), 7],
    }
    file = saved(tree, kind.key, metadata={"note": "x"})
    assert all_contents(as_numpy.load(kind.unseal(file.getvalue()))) == all_contents(
        {"model.in": matrix, "model.turned": matrix.T, "model.rows": matrix[:5], "steps.0": np.arange(3)}
    )
    loaded = lc.load(file, kind.key, framework="numpy")
    assert loaded["model"]["in"] is loaded["model"]["out"] and exactly(loaded) == exactly(tree)
    assert lc.load_metadata(io.BytesIO(file.getvalue()), kind.key)["note"] == "x"


def test_any_other_tensor_file_is_a_dict(torch):
    loaded = lc.load(io.BytesIO(seal(as_numpy.save({"w": np.eye(2)}), KEY)), KEY)
    assert torch.equal(loaded["w"], torch.eye(2, dtype=torch.float64))


class Run:
    def __init__(self, torch, to, seed):
        torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
        layers = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(), torch.nn.Linear(8, 8)
        layers[3].weight = layers[0].weight
        self.torch, self.to, self.model = torch, to, torch.nn.Sequential(*layers).to(to)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 0.1)
        self.scheduler = torch.optim.lr_scheduler.MultiStepLR(self.optimizer, [2, 5])
        self.parts = {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler}
        self.generators = {
            "python": (random.getstate, random.setstate),
            "numpy": (np.random.get_state, np.random.set_state),
            "torch": (torch.get_rng_state, torch.set_rng_state),
            **({"cuda": (torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all)} if to == "cuda" else {}),
        }

    def train(self):
        for _ in range(3):
            batch = self.torch.randn(4, 8).to(self.to) * random.random() + np.random.normal()
            self.optimizer.zero_grad(), self.model(batch).square().mean().backward()
            self.optimizer.step(), self.scheduler.step()
        return all_contents(self.model.state_dict())

    def state(self):
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        return parts | {name: get() for name, (get, _) in self.generators.items()}

    def resume(self, state):
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        for name, (_, restore) in self.generators.items():
            restore(state[name])


@pytest.mark.parametrize("framework", ["torch", None])
def test_training_resumes_bit_for_bit(torch, to, framework):
    (first := Run(torch, to, 0)).train()
    versions, file, expected = first.model.state_dict()._metadata, saved(first.state()), first.train()
    state = lc.load(file, KEY, framework=framework)
    assert state["model"]["0.weight"] is state["model"]["3.weight"] and state["model"]._metadata == versions
    assert state["model"]["0.bias"].device.type == ("cpu" if framework else to)
    (second := Run(torch, to, 1)).resume(state)
    assert second.train() == expected != Run(torch, to, 1).train()


def test_to_moves_every_tensor(torch, to):
    loaded = lc.load(saved([np.arange(3), torch.ones(2), b"bytes", np.float32(2)]), KEY, to=to)
    assert [each.device.type for each in loaded[:2]] == [to, to] and loaded[2:] == [b"bytes", 2]


@pytest.mark.parametrize("framework", ["jax", None])
def test_a_jax_tree_with_its_random_key(framework):
    jax = pytest.importorskip("jax")
    weights = jax.device_put(noise((4, 5), "bfloat16"))
    tree = {"params": [weights], "state": Point(weights, ()), "key": jax.random.key(7, impl="rbg")}
    loaded = lc.load(saved(tree), KEY, framework=framework)
    loaded = jax.tree.unflatten(jax.tree.structure(tree), jax.tree.leaves(loaded))
    assert loaded["key"] == tree["key"] and isinstance(loaded["params"][0], jax.Array)
    assert type(loaded["state"]) is Point and contents(loaded["state"].x) == contents(weights)
    for call in lc.fingerprint, lambda key: lc.encrypt(key, KEY), lambda key: lc.fingerprint({"key": key}):
        with pytest.raises(TypeError, match="key_data"):
            call(tree["key"])


def test_what_cannot_be_saved_is_refused_by_its_path(torch, tmp_path):
    (loop := []).append(loop)
    for tree, kind, words in [
        ({"a": [{1, 2}]}, TypeError, r"'a\.0' cannot be saved: it is a set, .* no pickle"),
        ({"net": torch.nn.ReLU()}, TypeError, "'net' cannot .* a ReLU; save its state_dict"),
        ({"a": np.array(["text"])}, TypeError, "'a' cannot be saved: .* text"),
        ({"a": {torch.ones(1): 1}}, TypeError, "'a' has a Tensor as a key"),
        (print, TypeError, "the tree cannot be saved"),
        (loop, ValueError, "holds itself"),
    ]:
        with pytest.raises(kind, match=words):
            lc.save(tree, tmp_path / "file", KEY)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version 2"),
        ({"tensors": {}}, "not those that"),
        ({"tensors": {"0": {"kind": "os", "gpu": False, "generator": None}}}, "framework must be"),
        ({"tensors": {"0": 1}}, "malformed"),
        *(
            ({"tree": node}, "malformed")
            for node in ({"tensor": "1"}, {"set": []}, {"float": "00"}, {"dict": [[[], 1]]})
        ),
        ({"tree": {"record": "a(); import os", "fields": []}}, "malformed"),
    ],
    ids=range(9),
)
def test_a_record_that_decrypts_is_still_checked(change, words):
    plain = unseal(saved([np.ones(1)]).getvalue(), KEY)
    record = json.loads(json.loads(plain[8:-8])["__metadata__"]["lanecrypt.tree"])
    forged = as_numpy.save({"0": np.ones(1)}, {"lanecrypt.tree": json.dumps(record | change)})
    with pytest.raises(ValueError, match=words):
        lc.load(io.BytesIO(seal(forged, KEY)), KEY, framework=None)
