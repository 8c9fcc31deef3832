"""`lanecrypt.transformers.from_pretrained`, against what transformers loads from the plain folder."""

import json
import os
import tempfile
from pathlib import Path

import pytest

import lanecrypt as lc
from conftest import missing
from folder_samples import read_folder, write_folder
from ranks import on_ranks
from real_age import ALICE, BOB
from samples import flipped
from tensor_samples import KEY, all_contents

pytestmark = pytest.mark.xdist_group("transformers")
SMALL = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


@pytest.fixture
def hf(torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    Path("temporary").mkdir()
    pytest.importorskip("accelerate")
    torch.manual_seed(0)
    return pytest.importorskip("transformers")


def load(*arguments, **options):
    return lc.transformers.from_pretrained(*arguments, **options)


def llama(hf, folder="plain", **options):
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL, tie_word_embeddings=True))
    model.generation_config.max_new_tokens = 17
    model.save_pretrained(folder, max_shard_size="150KB", **options)
    return model


def assert_same(ours, theirs):
    assert type(ours) is type(theirs) and not ours.training
    assert all_contents(ours.state_dict()) == all_contents(theirs.state_dict())
    assert [each.device for each in ours.state_dict().values()] == [
        each.device for each in theirs.state_dict().values()
    ]
    assert ours.config.to_diff_dict() == theirs.config.to_diff_dict()
    assert ours.config._attn_implementation == theirs.config._attn_implementation
    if ours.can_generate():
        assert ours.generation_config.to_diff_dict() == theirs.generation_config.to_diff_dict()


@pytest.mark.parametrize(
    "options",
    [{}, {"dtype": "bfloat16", "attn_implementation": "eager", "rms_norm_eps": 0.1}],
    ids=["as saved", "changed"],
)
def test_a_sharded_model_gives_the_same_logits_for_each_recipient(hf, torch, to, options):
    llama(hf)
    lc.encrypt_folder("plain", "sealed", [ALICE.recipient, BOB.recipient])
    theirs, words = (
        hf.AutoModelForCausalLM.from_pretrained("plain", device_map=to, **options),
        torch.arange(9)[None].to(to),
    )
    for cls, key in (hf.AutoModelForCausalLM, ALICE), (hf.LlamaForCausalLM, BOB):
        assert_same(ours := load(cls, "sealed", key, device_map=to, **options), theirs)
        assert torch.equal(ours(words).logits, theirs(words).logits)
        assert ours.lm_head.weight is ours.model.embed_tokens.weight and ours.name_or_path == "sealed"


@pytest.mark.parametrize("places", ["auto", 0, {"model.embed_tokens": 0, "lm_head": 0, "model": 0}], ids=str)
def test_device_maps_on_a_gpu(hf, cuda, places):
    llama(hf)
    lc.encrypt_folder("plain", "sealed", KEY)
    theirs = hf.AutoModelForCausalLM.from_pretrained("plain", device_map=places)
    assert_same(load(hf.AutoModelForCausalLM, "sealed", KEY, device_map=places), theirs)


def test_a_model_split_between_a_gpu_and_the_host(hf, torch, cuda):
    llama(hf)
    lc.encrypt_folder("plain", "sealed", KEY)
    places = dict.fromkeys(("model.embed_tokens", "lm_head", "model.norm", "model.rotary_emb", "model.layers.0"), 0)
    options, words = {"device_map": places | {"model.layers.1": "cpu"}}, torch.arange(9)[None].to(cuda)
    theirs = hf.AutoModelForCausalLM.from_pretrained("plain", **options)
    assert torch.equal(load(hf.AutoModelForCausalLM, "sealed", KEY, **options)(words).logits, theirs(words).logits)


def test_weights_that_transformers_renames_and_merges_with_no_dtype_or_generation_config(hf):
    config = hf.MixtralConfig(**SMALL, num_key_value_heads=2, num_local_experts=3)
    hf.MixtralForCausalLM(config).half().save_pretrained("plain")
    Path("plain/generation_config.json").unlink()
    Path("plain/config.json").write_text(
        json.dumps(json.loads(Path("plain/config.json").read_text()) | {"dtype": None})
    )
    lc.encrypt_folder("plain", "sealed", KEY)
    for cls in hf.AutoModelForCausalLM, hf.AutoModel:
        ours, report = load(cls, "sealed", KEY, output_loading_info=True)
        assert_same(ours, cls.from_pretrained("plain"))
        assert not report["missing_keys"]


def test_the_language_model_of_a_larger_one(hf):
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
    config = hf.Qwen3_5Config(text_config=SMALL | {"num_key_value_heads": 2}, vision_config=vision)
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained("plain")
    lc.encrypt_folder("plain", "sealed", KEY)
    assert_same(load(hf.AutoModelForCausalLM, "sealed", KEY), hf.AutoModelForCausalLM.from_pretrained("plain"))


def test_a_subfolder_a_variant_and_a_config_of_ones_own(hf):
    model = llama(hf, "plain/inner", variant="fp32")
    lc.encrypt_folder("plain", "sealed", KEY, context="v1")
    options = {"subfolder": "inner", "context": "v1"}
    (config := load(hf.AutoConfig, "sealed", KEY, **options)).rms_norm_eps = 0.5
    ours = load(hf.AutoModelForCausalLM, "sealed", KEY, variant="fp32", config=config, **options)
    assert all_contents(ours.state_dict()) == all_contents(model.state_dict()) and ours.config.rms_norm_eps == 0.5
    with pytest.raises(ValueError, match=r"sealed has no config\.json"):
        load(hf.AutoModel, "sealed", KEY, context="v1", subfolder=None)
    with pytest.raises(ValueError, match=r"no model\.safetensors or"):
        load(hf.AutoModelForCausalLM, "sealed", KEY, **options)


def test_only_small_files_reach_the_disk_and_none_stays(hf, monkeypatch):
    llama(hf)
    hf.BertTokenizer({word: at for at, word in enumerate(["[UNK]", "[CLS]", "[SEP]", "a", "b"])}).save_pretrained(
        "plain"
    )
    write_folder(
        "plain", dict.fromkeys(("pytorch_model.bin", "best.model", "onnx/model.onnx", "data/a.json"), b"weights")
    )
    lc.encrypt_folder("plain", "sealed", KEY)
    seen, cleanup = [], tempfile.TemporaryDirectory.cleanup
    monkeypatch.setattr(
        tempfile.TemporaryDirectory, "cleanup", lambda it: (seen.append(read_folder(it.name)), cleanup(it))
    )
    load(hf.AutoModelForCausalLM, "sealed", KEY)
    assert load(hf.AutoTokenizer, "sealed", KEY)("b a").input_ids == [1, 4, 3, 2]
    assert sorted(seen[0]) == ["config.json", "generation_config.json"] and all(x.endswith(".json") for x in seen[1])
    assert b"weights" not in seen[1].values() and not any(
        name.startswith("lanecrypt") for name in os.listdir("temporary")
    )


def load_in_parallel(rank, folder):
    import transformers as hf

    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", CUDA_VISIBLE_DEVICES="")
    options = {"distributed_config": hf.distributed.DistributedConfig(tp_size=2)}
    ours = load(hf.AutoModelForCausalLM, folder / "sealed", KEY, **options)
    theirs = hf.AutoModelForCausalLM.from_pretrained(folder / "plain", **options)
    return type(ours.model.layers[0].mlp.down_proj.weight).__name__, lc.fingerprint(ours) == lc.fingerprint(theirs)


@pytest.mark.slow
def test_tensor_parallel_ranks_each_take_their_slices(hf, tmp_path):
    llama(hf)
    lc.encrypt_folder("plain", "sealed", KEY)
    assert on_ranks(2, load_in_parallel, tmp_path) == [("DTensor", True)] * 2


CODE = b"""
from transformers import LlamaConfig, LlamaModel

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaModel):
    config_class = OwnConfig
"""


def test_a_folders_own_code_runs_only_if_it_is_trusted(hf, monkeypatch):
    monkeypatch.setattr(hf.dynamic_module_utils, "HF_MODULES_CACHE", os.path.abspath("modules"))
    model, names = llama(hf).model, {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    config = json.loads(Path("plain/config.json").read_text()) | {"model_type": "own", "auto_map": names}
    lc.encrypt_folder(
        write_folder("plain", {"own.py": CODE, "config.json": json.dumps(config).encode()}), "sealed", KEY
    )
    with pytest.raises(ValueError, match="trust_remote_code"):
        load(hf.AutoModel, "sealed", KEY)
    ours = load(hf.AutoModel, "sealed", KEY, trust_remote_code=True)
    assert type(ours).__name__ == "OwnModel" and all_contents(ours.state_dict()) == all_contents(model.state_dict())


def test_what_would_go_wrong_is_refused(hf):
    llama(hf)
    lc.encrypt_folder("plain", "sealed", KEY)
    for options in {"offload_folder": "disk"}, {"device_map": {"": "disk"}}:
        with pytest.raises(ValueError, match="plaintext weights"):
            load(hf.AutoModelForCausalLM, "sealed", KEY, **options)
    with pytest.raises(ValueError, match="plaintext weights"):
        load(hf.AutoModelForCausalLM, "sealed", KEY, device_map="auto", max_memory={"cpu": 300_000})
    with pytest.raises(TypeError, match="class of transformers"):
        load("sealed", hf.AutoModel, KEY)
    lc.encrypt_folder(write_folder("plain", {"adapter_config.json": b"{}"}), "adapted", KEY)
    with pytest.raises(ValueError, match="PEFT adapter"):
        load(hf.AutoModel, "adapted", KEY)
    shard = min(Path("sealed/encrypted").glob("*.safetensors"))
    shard.write_bytes(flipped(shard.read_bytes(), 50_000))
    with pytest.raises(lc.AuthenticationError, match=f"{shard.name}: a chunk failed"):
        load(hf.AutoModelForCausalLM, "sealed", KEY)
    assert not Path("disk").exists()


@pytest.mark.slow
def test_a_real_model_from_the_hubs_cache(hf, torch, to):
    try:
        snapshot = pytest.importorskip("huggingface_hub").snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "model.safetensors"]
        )
    except OSError as error:
        missing("hub", error)
    theirs, tokenizer = hf.AutoModelForCausalLM.from_pretrained(snapshot), hf.AutoTokenizer.from_pretrained(snapshot)
    theirs.save_pretrained("plain", max_shard_size="100MB"), tokenizer.save_pretrained("plain")
    assert len([*Path("plain").glob("*.safetensors")]) == 3
    chat = [{"role": "user", "content": "What is a cipher?"}]
    words = tokenizer.apply_chat_template(chat, return_tensors="pt").to(to)
    for source, target in ("plain", "resharded"), (snapshot, "snapshot"):
        lc.encrypt_folder(source, target, [ALICE.recipient, BOB.recipient])
        assert lc.fingerprint(target, key=BOB) == lc.fingerprint(theirs.named_parameters())
        for key in ALICE, BOB:
            assert load(hf.AutoTokenizer, target, key).apply_chat_template(chat) == tokenizer.apply_chat_template(chat)
            ours = load(hf.AutoModelForCausalLM, target, key, device_map=to)
            assert torch.equal(ours(**words).logits, theirs.to(to)(**words).logits)
