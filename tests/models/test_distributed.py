"""Checkpoints, fingerprints and `diverged`, on real ranks."""

import os
import pickle
import signal
import weakref
from pathlib import Path

import pytest

import lanecrypt as lc
from folder_samples import read_folder
from ranks import on_ranks
from real_age import ALICE
from samples import flipped
from tensor_samples import KEY, all_contents, assert_fingerprints

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")

from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict  # noqa: E402
from torch.distributed.device_mesh import init_device_mesh  # noqa: E402
from torch.distributed.fsdp import fully_shard  # noqa: E402
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor  # noqa: E402

from lanecrypt._models import checkpoints  # noqa: E402
from lanecrypt.torch import EncryptedReader, EncryptedWriter, diverged  # noqa: E402

pytestmark = [pytest.mark.xdist_group("ranks"), pytest.mark.filterwarnings("ignore:torch.distributed is")]
Failure = dcp.CheckpointException


def mesh(*shape, to="cpu"):
    return init_device_mesh(to, shape or (torch.distributed.get_world_size(),))


def whole(tree):
    if isinstance(tree, dict):
        return {key: whole(value) for key, value in tree.items()}
    if isinstance(tree, torch.Tensor):
        return all_contents({"": tree.full_tensor() if isinstance(tree, DTensor) else tree})
    return tree


def trainer(seed, to="cpu"):
    """Its sizes do not divide among the ranks, and one layer has fewer rows than there are ranks."""
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(101, 203), torch.nn.Tanh(), torch.nn.Linear(203, 2)).to(to)
    optimizer = torch.optim.AdamW(fully_shard(model, mesh=mesh(to=to)).parameters(), 0.01 * (seed + 1))
    model(torch.randn(4, 101).to(to)).square().sum().backward()
    optimizer.step(), optimizer.zero_grad()
    return model, optimizer


def state_of(model, optimizer, seed, dimension, to="cpu"):
    weights, moments = get_state_dict(model, optimizer)
    grid = torch.rand(37, 500, generator=torch.Generator().manual_seed(seed)).to(to)
    grid = distribute_tensor(grid, mesh(to=to), [Shard(dimension)])
    return {"model": weights, "optimizer": moments, "grid": grid, "step": seed}


def train_and_save(rank, folder, to="cpu"):
    state = state_of(*trainer(0, to), 0, 1, to)
    dcp.save(state, storage_writer=EncryptedWriter(folder / "sync", KEY, context="run"))
    expected = whole(state)
    saving = dcp.async_save(state, storage_writer=EncryptedWriter(folder / "async", lambda: KEY, context="run"))
    state["grid"].zero_()
    saving.result()
    return expected


def load_and_resume(rank, folder, dimension, to="cpu"):
    found = []
    for name in "sync", "async":
        state = state_of(*(pair := trainer(1, to)), 1, dimension, to)
        dcp.load(state, storage_reader=EncryptedReader(folder / name, KEY, context="run"))
        set_state_dict(*pair, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        found.append(whole(state | {"model": pair[0].state_dict()}))
    lc.save_tensors({name: each.full_tensor() for name, each in state["model"].items()}, folder / str(rank), KEY)
    with lc.safe_open(folder / str(rank), KEY) as file:
        file.load_into(model := trainer(2, to)[0])
    assert whole(model.state_dict()) == found[0]["model"]
    return found


def test_fsdp_saves_on_two_ranks_and_loads_on_three(tmp_path):
    expected, _ = on_ranks(2, train_and_save, tmp_path)
    assert sorted(name[:5] for name in os.listdir(tmp_path / "sync")) == ["lanec", "rank0", "rank1"]
    assert not any(b"weight" in data for data in read_folder(tmp_path).values())
    assert on_ranks(3, load_and_resume, tmp_path, 0) == [[expected] * 2] * 3


def on_a_gpu(rank, folder):
    model, _ = trainer(0, "cuda")
    assert diverged(model) == {}
    assert_fingerprints(lc.fingerprint(model), {name: each.full_tensor() for name, each in model.state_dict().items()})
    return train_and_save(rank, folder, "cuda"), load_and_resume(rank, folder, 0, "cuda")


def test_fsdp_on_a_gpu_loads_on_two_ranks_of_the_host(cuda, tmp_path):
    ((expected, found),) = on_ranks(1, on_a_gpu, tmp_path, backend="cpu:gloo,cuda:nccl")
    assert [found, *on_ranks(2, load_and_resume, tmp_path, 1)] == [[expected] * 2] * 3


def ramp(value):
    return {"w": distribute_tensor(torch.arange(60_000.0) + value, mesh(), [Shard(0)]), "step": value}


def save_and_die(rank, folder, victim, moment):
    dcp.save(ramp(1), storage_writer=EncryptedWriter(folder, KEY))
    state, original = ramp(2), getattr(checkpoints, moment)
    if rank == victim:
        setattr(checkpoints, moment, lambda *x: (original(*x), os.kill(os.getpid(), signal.SIGKILL)))
    with pytest.raises(BaseException, match=r"(?i)connection|peer"):
        dcp.save(state, storage_writer=EncryptedWriter(folder, KEY))
    return "alone"


@pytest.mark.parametrize(("victim", "moment"), [(1, "write_tensors"), (0, "_key_of")], ids=["writing", "finishing"])
def test_a_rank_that_is_killed_leaves_the_last_checkpoint(tmp_path, victim, moment):
    assert on_ranks(2, save_and_die, tmp_path, victim, moment)[victim] is None
    assert len(os.listdir(tmp_path)) > 3
    state = loaded(tmp_path, {"w": torch.zeros(60_000), "step": 0})
    assert state["step"] == 1 and torch.equal(state["w"], torch.arange(60_000.0) + 1)
    (tmp_path / "notes").touch()
    dcp.save(state, storage_writer=EncryptedWriter(tmp_path, KEY))
    assert sorted(name[:5] for name in os.listdir(tmp_path)) == ["lanec", "notes", "rank0"]


def save_in_other_ways(rank, folder):
    planner = dcp.DefaultSavePlanner(enable_plan_caching=True)
    for step in range(3):
        dcp.save(ramp(step), storage_writer=EncryptedWriter(folder, KEY), planner=planner)
    with pytest.raises(Failure, match="rank 1 has another key"):
        dcp.save(ramp(7), storage_writer=EncryptedWriter(folder, bytes([rank]) * 32))
    with pytest.raises(ValueError, match="without collectives"):
        dcp.save(ramp(7), storage_writer=EncryptedWriter(folder, KEY), use_collectives=False)
    dcp.load(state := ramp(9), storage_reader=EncryptedReader(folder, KEY))
    return whole(state) == whole(ramp(2))


def test_cached_plans_work_and_ranks_must_share_the_key(tmp_path):
    assert on_ranks(2, save_in_other_ways, tmp_path) == [True, True]


def loaded(folder, state, key=KEY):
    dcp.load(state, storage_reader=EncryptedReader(folder, key))
    return state


def odd_state(to, seed):
    torch.manual_seed(seed)
    return {
        "transposed": torch.randn(300, 70).to(to).T, "complex": torch.randn(5, dtype=torch.complex128).to(to),
        "half": torch.randn(9).to(to, torch.bfloat16), "0-d": torch.randn(()).to(to), "empty": torch.ones(0, 3).to(to),
        "packed": torch.randint(256, (4, 6), dtype=torch.uint8).to(to).view(torch.float4_e2m1fn_x2),
        "host": torch.rand(7) > 0.5, "nested": {"text": str(seed), "list": [seed, None]},
    }  # fmt: skip


def comparable(state):
    as_bytes = {"complex", "packed"}
    return whole({name: each.view(torch.uint8) if name in as_bytes else each for name, each in state.items()})


@pytest.mark.parametrize("place", ["disk", "url"])
def test_odd_tensors_in_several_files(to, place, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MOST_IN_A_FILE", 50)
    folder = tmp_path / "new/folder" if place == "disk" else pytest.importorskip("fsspec") and f"memory://{tmp_path}"
    for seed in 5, 0:
        dcp.save(odd_state(to, seed), storage_writer=EncryptedWriter("elsewhere", KEY), checkpoint_id=folder)
    assert comparable(loaded(folder, odd_state(to, 1))) == comparable(odd_state(to, 0))
    wider = loaded(folder, {"half": torch.zeros(9, device=to)})
    assert torch.equal(wider["half"], odd_state(to, 0)["half"].float())


def test_nothing_is_unpickled_before_it_is_verified(tmp_path, monkeypatch):
    for name in "one", "other":
        dcp.save({"w": torch.ones(20_000), "step": 1}, storage_writer=EncryptedWriter(tmp_path / name, KEY))
    head, shard = sorted((tmp_path / "one").iterdir())
    good, unpickled, loads = {head: head.read_bytes(), shard: shard.read_bytes()}, [], pickle.loads
    monkeypatch.setattr(pickle, "loads", lambda data: (unpickled.append("metadata"), loads(data))[1])
    monkeypatch.setattr(torch, "load", lambda *_, **__: unpickled.append("object"))
    for path, data, words, expected in [
        (head, flipped(good[head], 300), "lanecrypt.checkpoint: a chunk failed", set()),
        (head, lc.encrypt(pickle.dumps(1), KEY), "the key or the context is wrong", set()),
        (shard, flipped(good[shard], len(good[shard]) - 100), f"{shard.name}: a chunk failed", {"metadata"}),
        (shard, max((tmp_path / "other").iterdir()).read_bytes(), f"{shard.name}: .* another version", {"metadata"}),
    ]:
        path.write_bytes(data), unpickled.clear()
        with pytest.raises(Failure, match=words):
            loaded(tmp_path / "one", {"w": torch.zeros(20_000), "step": 0})
        assert {*unpickled} == expected
        path.write_bytes(good[path])


def test_a_checkpoint_takes_only_symmetric_keys_and_can_be_rekeyed(tmp_path):
    for make in EncryptedWriter, EncryptedReader:
        with pytest.raises(TypeError, match="only a symmetric key"):
            make(tmp_path, ALICE)
    with pytest.raises(Failure, match="only a symmetric key"):
        dcp.save({"step": 1}, storage_writer=EncryptedWriter(tmp_path, lambda: ALICE))
    dcp.save({"step": 1}, storage_writer=EncryptedWriter(tmp_path, lc.Key(KEY)))
    with pytest.raises(TypeError, match="only a symmetric key"):
        lc.rekey(tmp_path, KEY, ALICE)
    with pytest.raises(IsADirectoryError, match="EncryptedReader"):
        lc.safe_open(tmp_path, KEY)
    lc.rekey(tmp_path, KEY, bytes(16))
    assert loaded(tmp_path, {"step": 0}, bytes(16)) == {"step": 1}


def fingerprints_and_load_into(rank, path):
    torch.manual_seed(0)
    plain, grid = {name: torch.randn(7, 9) for name in "abcd"}, mesh(2, 2)
    ways = [Shard(0), Shard(1)], [Replicate(), Shard(0)], [Shard(1), Shard(1)], [Replicate(), Replicate()]
    spread = {name: distribute_tensor(plain[name].clone(), grid, way) for name, way in zip(plain, ways, strict=True)}
    held, full_tensor = [], DTensor.full_tensor

    def gather(tensor):
        assert not any(each() is not None for each in held)
        held.append(weakref.ref(result := full_tensor(tensor).clone()))
        return result

    DTensor.full_tensor = gather
    assert_fingerprints(lc.fingerprint(dict(sorted(spread.items(), reverse=rank % 2))), plain)
    assert_fingerprints(lc.fingerprint(spread.items(), dtype=torch.float16), {k: v.half() for k, v in plain.items()})
    assert lc.fingerprint(spread["a"]) == lc.fingerprint(plain["a"]) and len(held) == 9
    DTensor.full_tensor = full_tensor
    with pytest.raises(TypeError, match=r"DTensor, .*EncryptedWriter"):
        lc.save(spread, f"{path}{rank}", KEY)
    lc.save_tensors({name: -each for name, each in plain.items()}, f"{path}{rank}", KEY)
    with lc.safe_open(f"{path}{rank}", KEY) as file:
        file.load_into(spread)
    assert all(torch.equal(spread[name].full_tensor(), -plain[name]) for name in plain)

    answers = [diverged(spread)]
    spread["b"].to_local()[0, 0] += rank == 3  # Rank 1 holds the same part.
    spread["d"].to_local()[0, 0] += rank == 0
    state = spread | {"dtype": torch.zeros(2, dtype=torch.int32 if rank == 2 else torch.float32)}
    state |= {"absent": plain["a"]} if rank != 1 else {"extra": plain["a"]}
    answers.append(diverged(state))
    pair = torch.distributed.new_group([1, 3])
    answers.append(
        diverged(torch.nn.Linear(2, 2).apply(lambda it: it.bias.data.fill_(rank)), pair) if rank % 2 else None
    )
    with pytest.raises((TypeError, lc.Error), match="still to be summed"):
        diverged({"w": DTensor.from_local(plain["a"], grid, [Partial(), Partial()]) if rank == 2 else plain["a"]})
    return answers


def test_dtensors_have_the_fingerprint_of_the_whole_and_diverged_names_the_ranks(tmp_path):
    odd = {"absent": [1], "b": [3], "d": [0], "dtype": [2], "extra": [1]}
    assert (
        on_ranks(4, fingerprints_and_load_into, Path(tmp_path, "file"))
        == [[{}, odd, None], [{}, odd, {"bias": [3]}]] * 2
    )
