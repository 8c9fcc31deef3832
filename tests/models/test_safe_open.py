"""`safe_open`: names, tensors, slices and `load_into`, from a file or a sharded folder."""

import io
import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lanecrypt as lc
from both_formats import in_both_formats
from folder_samples import sharded_model, write_folder
from lanecrypt._layouts import picked
from lanecrypt._messages.stored import SealedFile
from lanecrypt._models import in_place, read_ahead, shards
from paths import rarely_on_pocl
from real_age import ALICE
from references import seal
from samples import flipped
from tensor_samples import CHUNK, KEY, SEALED_CHUNK, Counted, all_contents, contents, noise, use_small_pieces

safetensors = pytest.importorskip("safetensors")
as_numpy = pytest.importorskip("safetensors.numpy")

LAYERS = {
    f"layers.{i}.{part}": noise((40, 300), "float32", 2 * i + len(part)) for i in range(20) for part in ("w", "up")
}
MODEL = {"cube": noise((9, 50, 300), "int16"), "0-d": np.array(2.5), "empty": np.empty((0, 3), "float16"), **LAYERS}


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").write_bytes(seal(as_numpy.save(MODEL, {"step": "7"}), KEY))


def damage(name, tensors=MODEL, path="file"):
    """The chunk that holds the middle of that tensor."""
    plain = as_numpy.save(tensors, {"step": "7"})
    middle = plain.index(tensors[name].tobytes()) + tensors[name].nbytes // 2
    Path(path).write_bytes(flipped(seal(plain, KEY), 56 + middle // CHUNK * SEALED_CHUNK))


@in_both_formats
def test_it_answers_as_safetensors_does(kind):
    as_numpy.save_file(MODEL, "plain", {"step": "7"})
    sealed = Counted(kind.seal(Path("plain").read_bytes()))
    with lc.safe_open(sealed, kind.key) as ours, safetensors.safe_open("plain", "numpy") as theirs:
        assert (ours.keys(), ours.offset_keys(), ours.metadata()) == (
            theirs.keys(),
            theirs.offset_keys(),
            {"step": "7"},
        )
        for mine, its in zip(map(ours.get_slice, MODEL), map(theirs.get_slice, MODEL), strict=True):
            assert (mine.get_shape(), mine.get_dtype()) == (its.get_shape(), its.get_dtype())
        assert sealed.count < 250_000
        assert all_contents({name: ours.get_tensor(name) for name in MODEL}) == all_contents(MODEL)
        assert all_contents(ours.get_tensors(["cube"])) == {"cube": contents(MODEL["cube"])}
        part = ours.get_slice("cube")
    for call in ours.keys, ours.metadata, lambda: ours.get_tensor("cube"), lambda: part[0]:
        with pytest.raises(ValueError, match="closed"):
            call()


def indices(size):
    ends = st.none() | st.integers(-size - 2, size + 2)
    return st.integers(-size, size - 1) | st.builds(slice, ends, ends, st.sampled_from([None, 1, 2, 3, 7, 40]))


@rarely_on_pocl
@pytest.mark.parametrize("least_skip", [1, 128 << 10])
def test_any_slice_is_numpys(device_name, least_skip, monkeypatch):
    use_small_pieces(monkeypatch)
    monkeypatch.setattr(picked, "_LEAST_SKIP", least_skip)

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.tuples(*map(indices, MODEL["cube"].shape)), st.integers(0, 3), st.integers(0, 3))
    def check(index, start, stop):
        index = index[:start] if start > stop else (*index[:start], ..., *index[stop:])
        assert contents(part[index]) == contents(MODEL["cube"][index])

    with lc.safe_open("file", KEY, device=device_name) as file:
        part = file.get_slice("cube")
        check()
        assert contents(file.get_slice("0-d")[()]) == contents(MODEL["0-d"])
        assert file.get_slice("empty")[:, 1:].shape == (0, 2)


@pytest.mark.parametrize("framework", ["torch", "cupy", "jax"])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_slices_and_tensors_on_a_gpu(cuda, framework, device, monkeypatch):
    pytest.importorskip(framework)
    use_small_pieces(monkeypatch)
    with lc.safe_open("file", KEY, framework, to=cuda, device=device) as file:
        for index in np.s_[2:5], np.s_[:, 3:40:2], np.s_[..., 7], np.s_[1:, :, 100:228]:
            assert contents(file.get_slice("cube")[index]) == contents(MODEL["cube"][index])
        assert all_contents({name: file.get_tensor(name) for name in sorted(LAYERS)}) == all_contents(LAYERS)


@pytest.mark.parametrize(
    ("index", "chunks"), [(np.s_[5:6, :40_000], 4), (np.s_[:, 7:9], 8), (np.s_[3, 99], 1)], ids=str
)
def test_a_slice_reads_only_the_chunks_it_needs(index, chunks):
    wide = noise((8, 300_000))
    with lc.safe_open(sealed := Counted(seal(as_numpy.save({"wide": wide}), KEY)), KEY) as file:
        sealed.count = 0
        assert contents(file.get_slice("wide")[index]) == contents(wide[index])
        assert 0 < sealed.count <= chunks * SEALED_CHUNK


@pytest.mark.parametrize(
    ("index", "kind"),
    [(9, IndexError), (-10, IndexError), ((0,) * 4, IndexError), ((..., ...), IndexError), (np.s_[::-1], ValueError),
     ([1, 2], TypeError), (None, TypeError), (True, TypeError), (1.0, TypeError), (np.arange(2), TypeError)],
    ids=range(10),
)  # fmt: skip
def test_bad_indices_are_refused(index, kind):
    with lc.safe_open("file", KEY) as file, pytest.raises(kind):
        file.get_slice("cube")[index]


def test_parts_that_interleave_in_the_file_are_each_filled(monkeypatch):
    """A rank that loads a checkpoint may want several blocks of one stored tensor."""
    use_small_pieces(monkeypatch)
    cube, indices = MODEL["cube"], [np.s_[:, :, :100], np.s_[:, :, 200:], np.s_[1:2, :, :]]
    blocks = [np.zeros_like(cube[index]) for index in indices]
    boxes = [[range(size)[each] for size, each in zip(cube.shape, index, strict=True)] for index in indices]
    with ExitStack() as stack:
        stored = shards.open_shards("file", KEY, b"", "", stack)[0].tensor("cube")
        in_place.fill_in_place(map(in_place.Destination.of, [stored] * 3, blocks, boxes), None)
    assert [*map(contents, blocks)] == [contents(cube[index]) for index in indices]


def test_errors_point_the_right_way():
    as_numpy.save_file(MODEL, "plain")
    for call in lc.safe_open, lc.load_tensors, lc.load_metadata, lambda *given: lc.load(*given, framework="numpy"):
        for source, key in ("plain", KEY), (io.BytesIO(Path("plain").read_bytes()), ALICE):
            with pytest.raises(lc.AuthenticationError, match="a plain safetensors file"):
                call(source, key)
    with lc.safe_open("file", KEY) as file, pytest.raises(KeyError, match="no tensor 'absent'"):
        file.get_tensor("absent")
    with pytest.raises(ValueError, match="inside="):
        lc.safe_open("file", KEY, inside="unet")


@pytest.fixture
def passes(monkeypatch):
    """How many tensors each load had."""
    counts, fill = [], shards.fill
    monkeypatch.setattr(shards, "fill", lambda wanted, device: (counts.append(len(wanted)), fill(wanted, device)))
    return counts


@pytest.mark.parametrize("order", ["keys", "offset_keys"])
def test_tensors_taken_in_turn_are_loaded_together_within_a_bound(order, passes, monkeypatch):
    monkeypatch.setattr(read_ahead, "_MOST_ON_HOST", 10 * 48_000)
    lc.save_tensors(LAYERS, "file", KEY)
    with lc.safe_open("file", KEY) as file:
        for expected in [1, 11, 11, 11, 6], [1, 1, 11, 11, 11, 5]:
            passes.clear()
            assert all_contents({name: file.get_tensor(name) for name in getattr(file, order)()}) == all_contents(
                LAYERS
            )
            assert passes == expected
        assert not np.shares_memory(file.get_tensor("layers.7.w"), file.get_tensor("layers.7.w"))


def test_damage_ahead_fails_only_the_tensor_that_has_it():
    damage("layers.3.w")
    with lc.safe_open("file", KEY) as file:
        for name in sorted(LAYERS):
            if name != "layers.3.w":
                assert contents(file.get_tensor(name)) == contents(MODEL[name])
                continue
            for call in lambda name: file.get_slice(name)[15:25, 1:], file.get_tensor:
                with pytest.raises(lc.AuthenticationError):
                    call(name)


@pytest.mark.parametrize("as_object", [False, True])
def test_many_threads_read_at_once(to, as_object):
    names = [*sorted(MODEL), *random.Random(0).choices([*LAYERS], k=60)]
    with lc.safe_open(Counted(Path("file").read_bytes()) if as_object else "file", KEY, "torch", to=to) as file:
        with ThreadPoolExecutor(8) as pool:
            whole = pool.map(file.get_tensor, names)
            parts = pool.map(lambda name: file.get_slice(name)[3:30, 5:], LAYERS)
        assert [*map(contents, whole)] == [contents(MODEL[name]) for name in names]
        assert [*map(contents, parts)] == [contents(each[3:30, 5:]) for each in LAYERS.values()]


def test_large_loads_take_turns_so_that_their_buffers_do_not_add_up(folder, monkeypatch):
    monkeypatch.setattr(shards, "_LARGE", 10_000)
    under_way, counts, scatter = [], [], SealedFile.scatter

    def watched(*arguments):
        under_way.append(None), time.sleep(0.002), counts.append(len(under_way))
        scatter(*arguments), under_way.pop()

    with lc.safe_open(sealed(folder), ALICE) as file, ThreadPoolExecutor(8) as pool:
        monkeypatch.setattr(SealedFile, "scatter", watched)
        list(pool.map(lambda name: file.get_slice(name)[1:], LAYERS))
    assert counts == [1] * len(LAYERS)


def test_a_tensor_that_was_read_ahead_on_one_stream_is_not_given_to_another(cuda, torch, passes):
    with lc.safe_open("file", KEY, "torch", to=cuda) as file:
        *first, last = file.keys()[:9]
        for name in first:
            file.get_tensor(name)
        assert sum(passes) > 9
        with torch.cuda.stream(torch.cuda.Stream()):
            assert contents(file.get_tensor(last)) == contents(MODEL[last]) and passes[-1] == 1


def network(torch, seed):
    torch.manual_seed(seed)
    layers = torch.nn.Embedding(300, 64), torch.nn.Conv2d(8, 70, 3), torch.nn.BatchNorm2d(70), torch.nn.Linear(64, 300)
    layers[3].weight = layers[0].weight
    return torch.nn.Sequential(*layers)


def test_load_into_writes_where_the_tensors_lie_with_no_copy(torch, to, monkeypatch):
    saved, model = network(torch, 0), network(torch, 1).to(to)
    lc.save(saved.state_dict(), "file", KEY)  # It lacks the second of the tied names.
    addresses, loss = [each.data_ptr() for each in model.parameters()], model[1].weight.square().sum()
    with lc.safe_open("file", KEY) as file:
        monkeypatch.setattr(torch, "empty", None)
        assert file.load_into(model) == ([], [])
        monkeypatch.undo()
    assert all_contents(model.state_dict()) == all_contents(saved.state_dict())
    assert [each.data_ptr() for each in model.parameters()] == addresses
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("change", ["dtype", "memory_format"])
def test_load_into_casts_and_reorders_as_load_state_dict_does(torch, to, change, monkeypatch):
    monkeypatch.setattr(in_place, "_AT_A_TIME", 400)
    options = {change: {"dtype": torch.bfloat16, "memory_format": torch.channels_last}[change]}
    state, ours, theirs = network(torch, 0).state_dict(), *(network(torch, 1).to(to, **options) for _ in range(2))
    lc.save_tensors(state, "file", KEY)
    with lc.safe_open("file", KEY) as file:
        file.load_into(ours), theirs.load_state_dict(state)
    assert all_contents(ours.state_dict()) == all_contents(theirs.state_dict())


def test_load_into_a_mapping_checks_all_before_it_writes():
    def zeros():
        return {name: np.zeros_like(each) for name, each in MODEL.items()}

    frozen = np.broadcast_to(np.zeros(()), ())
    with lc.safe_open("file", KEY) as file:
        for change, kind, words in [
            ({"new": np.zeros(1)}, ValueError, "the file lacks 'new'; to load the rest"),
            ({"layers.9.w": np.zeros((300, 40), "f4")}, ValueError, r"'layers.9.w' has the shape \(40, 300\)"),
            ({"0-d": frozen}, TypeError, "'0-d' cannot be written to"),
        ]:
            with pytest.raises(kind, match=words):
                file.load_into(arrays := zeros() | change)
            assert not any(each.any() for each in arrays.values())
        with pytest.raises(ValueError, match=r"no place for .* and 39 more"):
            file.load_into({"cube": arrays["cube"]})
        some = {"cube": np.zeros((300, 50, 9), "int64").T, "new": np.zeros(1)}
        missing, unexpected = file.load_into(some, strict=False)
    assert (missing, {*unexpected}) == (["new"], MODEL.keys() - {"cube"}) and (some["cube"] == MODEL["cube"]).all()


def test_a_module_whose_state_is_not_its_own_is_refused(torch):
    lc.save_tensors((model := torch.nn.Linear(2, 2)).state_dict(), "file", KEY)
    model.register_state_dict_post_hook(lambda module, state, *_: state.update(bias=state["bias"] * 2))
    with lc.safe_open("file", KEY) as file:
        with pytest.raises(TypeError, match="makes up 'bias'"):
            file.load_into(model)
        with pytest.raises(TypeError, match="meta"):
            file.load_into(torch.nn.Linear(2, 2, device="meta"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_failed_check_leaves_nothing_unverified(torch, to, dtype, monkeypatch):
    use_small_pieces(monkeypatch)  # The damaged one lies within a tensor, so the cipher writes straight to that.
    tensors = {name: np.random.default_rng(at).uniform(1, 2, (40, 900)).astype("f4") for at, name in enumerate("abc")}
    damage("b", tensors)
    arrays = {name: torch.full((40, 900), 7, dtype=getattr(torch, dtype), device=to) for name in tensors}
    with lc.safe_open("file", KEY) as file, pytest.raises(lc.AuthenticationError):
        file.load_into(arrays)
    assert {*arrays["b"].unique().tolist()} <= {0, 7}


@pytest.fixture
def folder():
    return sharded_model("plain", MODEL)


def sealed(folder):
    shutil.rmtree("sealed", ignore_errors=True)
    lc.encrypt_folder(folder, "sealed", ALICE)
    return "sealed"


def test_a_sharded_folder_is_one_model(folder):
    write_folder(folder, {"consolidated.safetensors": as_numpy.save(MODEL)})
    with lc.safe_open(sealed(folder), ALICE) as file:
        assert (file.keys(), file.metadata()) == (sorted(MODEL), {"format": "pt"})
        assert all_contents({name: file.get_tensor(name) for name in sorted(MODEL)}) == all_contents(MODEL)
        assert contents(file.get_slice("cube")[:, 5]) == contents(MODEL["cube"][:, 5])
    assert all_contents(lc.load_tensors("sealed", ALICE)) == all_contents(MODEL)


def test_a_shard_of_another_version_is_refused_by_name(folder):
    name = "encrypted/model-00002-of-00003.safetensors"
    lc.encrypt_folder(folder, "other", ALICE)
    shutil.copy(f"other/{name}", f"{sealed(folder)}/{name}")
    with pytest.raises(lc.AuthenticationError, match=f"{name}: .* another version"):
        lc.safe_open("sealed", ALICE)


def test_damage_in_a_shard_names_it(folder):
    path = Path(sealed(folder), "encrypted/model-00001-of-00003.safetensors")
    path.write_bytes(flipped(path.read_bytes(), 200_000))
    with pytest.raises(lc.AuthenticationError, match=f"^{path}: a chunk failed"):
        lc.load_tensors("sealed", ALICE)


ONE, INDEX = as_numpy.save({"w": np.ones(2)}), "model.safetensors.index.json"


def index(**places):
    return json.dumps({"weight_map": places}).encode()


@pytest.mark.parametrize(
    ("files", "words", "way_out"),
    [
        ({"unet/a.safetensors": ONE}, "there are some in unet", "unet/"),
        ({"a.safetensors": ONE, "a.fp16.safetensors": ONE}, "both hold 'w'", "a.fp16.safetensors"),
        ({INDEX: index(w="a.safetensors"), "a.safetensors": ONE, "model.safetensors": ONE}, "out of date", INDEX),
        ({INDEX: index(w="b.safetensors"), "a.safetensors": ONE}, "lists b.safetensors, which", "a.safetensors"),
        ({INDEX: index(w="../a.safetensors"), "a.safetensors": ONE}, "which the folder lacks", "a.safetensors"),
        ({INDEX: index(v="a.safetensors"), "a.safetensors": ONE}, "lacks 'v'", "a.safetensors"),
        ({INDEX: b"{}", "a.safetensors": ONE}, "no weight_map", "./a.safetensors"),
        ({INDEX: b"", f"b.{INDEX}": b"", "c/._a.safetensors": b"", "c/a.safetensors": ONE}, "has both", "c"),
    ],
    ids=range(8),
)
def test_a_folder_that_is_not_plainly_one_model_is_refused(files, words, way_out):
    folder = write_folder("plain", files)
    for call in lambda: lc.safe_open(sealed(folder), ALICE), lambda: lc.fingerprint(folder):
        with pytest.raises(ValueError, match=words):
            call()
    with lc.safe_open("sealed", ALICE, inside=way_out) as file:
        assert file.keys() == ["w"]


def test_packed_fp4_is_stored_as_safetensors_stores_it(torch, to):
    as_torch, pairs = pytest.importorskip("safetensors.torch"), torch.from_numpy(noise((50, 700)))
    packed = pairs.to(to).view(torch.float4_e2m1fn_x2)
    lc.save_tensors({"w": packed, "t": packed.T}, "file", KEY)
    theirs = {"w": pairs.view(packed.dtype), "t": pairs.T.contiguous().view(packed.dtype)}
    read_back = as_torch.load_file(write_folder(".", {"ours": lc.decrypt(Path("file").read_bytes(), KEY)}) / "ours")
    assert all(torch.equal(read_back[name].view(torch.uint8), theirs[name].view(torch.uint8)) for name in theirs)
    as_torch.save_file(theirs, "plain")
    assert lc.fingerprint({"w": packed, "t": packed.T}, dtype="float16") == lc.fingerprint("plain")
    with lc.safe_open(io.BytesIO(seal(Path("plain").read_bytes(), KEY)), KEY, "torch", to=to) as file:
        part, blank = file.get_slice("w"), torch.zeros_like(pairs).to(to)
        assert (part.get_dtype(), part.get_shape(), part[:].dtype) == ("F4", [50, 1400], packed.dtype)
        assert torch.equal(part[3:9, 10:20].view(torch.uint8).cpu(), pairs[3:9, 5:10])
        file.load_into({"w": blank.view(packed.dtype)}, strict=False)
        assert torch.equal(blank.cpu(), pairs)
        for index in np.s_[:, 1:3], np.s_[:, 4], np.s_[:, ::2]:
            with pytest.raises(ValueError, match="between pairs"):
                part[index]
    with pytest.raises(TypeError, match='framework="torch"'):
        lc.load_tensors("file", KEY)
