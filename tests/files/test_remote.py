"""URLs: S3, as a mock on loopback with dummy credentials, and fsspec's own file systems."""

import io
import logging
import os
import threading
import time
import uuid

import numpy as np
import pytest

import commands
import lanecrypt as lc
from both_formats import KINDS, in_both_formats
from folder_samples import read_folder, sharded_model, write_folder
from lanecrypt._files.remote import shown
from processes import python
from real_age import ALICE, BOB
from samples import flipped, noise

fsspec = pytest.importorskip("fsspec")
pytestmark = pytest.mark.xdist_group("s3")
run = commands.run
MIB, KEY = 1 << 20, KINDS["256"].key
DATA = noise(MIB + 5)


class Watched:
    """Stands before the mock. It notes each read, and refuses the requests that it is told to."""

    def __init__(self, application):
        self.application, self.lock = application, threading.Lock()
        self.reset()

    def reset(self):
        self.ranges, self.under_way, self.most_at_once, self.delay, self.refuses = [], 0, 0, 0, lambda *_: False

    def __call__(self, request, respond):
        if self.refuses(request["REQUEST_METHOD"], request["QUERY_STRING"]):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            return [b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"]
        if request["REQUEST_METHOD"] == "GET" and not request["QUERY_STRING"]:
            with self.lock:
                self.ranges.append(request.get("HTTP_RANGE"))
                self.under_way += 1
                self.most_at_once = max(self.most_at_once, self.under_way)
            time.sleep(self.delay)
            with self.lock:
                self.under_way -= 1
        with self.lock:  # The mock keeps one position in each object.
            return [*self.application(request, respond)]

    @property
    def bytes_read(self):
        return sum(int(last) + 1 - int(first) for first, last in (each[6:].split("-") for each in self.ranges))


@pytest.fixture(scope="module")
def server():
    moto, serving = pytest.importorskip("moto.moto_server.werkzeug_app"), pytest.importorskip("werkzeug.serving")
    s3fs = pytest.importorskip("s3fs")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    watched = Watched(moto.create_backend_app("s3"))
    listener = serving.make_server("127.0.0.1", 0, watched, threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.upper().startswith(("AWS_", "FSSPEC_S3")) or "proxy" in name.lower()
        ]:
            patch.delenv(name)
        settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
        settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull, "DEFAULT_REGION": "us-east-1"}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        options = {"endpoint_url": f"http://127.0.0.1:{listener.port}", "default_block_size": 5 * MIB}
        patch.setitem(fsspec.config.conf, "s3", options)
        yield watched
        s3fs.S3FileSystem.clear_instance_cache()
    listener.shutdown()


class Store:
    def __init__(self, protocol):
        self.system, self.root = fsspec.filesystem(protocol), f"b{uuid.uuid4().hex}"
        self.system.mkdir(self.root)
        self.url = f"{protocol}://{self.root}/object"

    def put(self, data):
        self.system.pipe_file(self.url, data)
        return self.url

    def get(self):
        return self.system.cat_file(self.url)

    def leftovers(self):
        """Every object, and every upload that is under way."""
        self.system.invalidate_cache()
        uploads = self.system.list_multipart_uploads(self.root) if self.url.startswith("s3") else []
        return [name.rpartition("/")[2] for name in self.system.find(self.root)] + uploads


@pytest.fixture
def s3(server):
    server.reset()
    return Store("s3")


@pytest.fixture(params=["s3", "memory"])
def store(request):
    return request.getfixturevalue("s3") if request.param == "s3" else Store("memory")


@in_both_formats
def test_every_call_takes_a_url(kind, store, tmp_path):
    lc.encrypt_stream(io.BytesIO(DATA), store.url, kind.key)
    assert kind.unseal(store.get()) == DATA
    lc.rekey(store.url, kind.key, BOB.recipient)
    lc.decrypt_stream(store.url, tmp_path / "opened", BOB)
    assert (tmp_path / "opened").read_bytes() == DATA
    with lc.open(store.url, kind.key, "wb") as file:
        file.write(DATA[:99_999])
    with lc.open(store.url, kind.key) as file:
        assert file.seek(70_000) and file.read() == DATA[70_000:99_999]
    lc.save_tensors({"w": np.arange(9)}, store.url, kind.key, metadata={"k": "v"})
    assert lc.load_tensors(store.url, kind.key)["w"].tolist() == [*range(9)]
    assert lc.load_metadata(store.url, kind.key) == {"k": "v"} and store.leftovers() == ["object"]
    assert repr(lc.Key.read(store.put(lc.encrypt(b"00" * 16, ALICE)), identity=ALICE)).endswith("128 bits>")


def test_a_large_object_goes_to_each_device(device_name):
    tensors, store = {"w": np.frombuffer(noise(40 * MIB), np.uint8)}, Store("memory")
    lc.save_tensors(tensors, store.url, ALICE, device=device_name)
    assert np.array_equal(lc.load_tensors(store.url, ALICE, device=device_name)["w"], tensors["w"])
    lc.decrypt_stream(store.url, sink := io.BytesIO(), ALICE, device=device_name)
    assert sink.getvalue().endswith(tensors["w"].data)
    store.system.rm(store.url)


def test_reads_are_ranged_and_concurrent_even_on_one_thread(s3, server, monkeypatch):
    tensors = {"large": np.frombuffer(noise(24 * MIB), np.uint8), "small": np.arange(9, dtype=np.uint8)}
    lc.save_tensors(tensors, s3.url, ALICE)
    assert lc.load_tensors(s3.url, ALICE, names=["small"])["small"].tolist() == [*range(9)]
    assert 0 < server.bytes_read < MIB // 2
    monkeypatch.setenv("LANECRYPT_THREADS", "1")
    for read in lambda: lc.load_tensors(s3.url, ALICE), lambda: lc.decrypt_stream(s3.url, io.BytesIO(), ALICE):
        server.reset()
        server.delay = 0.2
        read()
        assert server.most_at_once >= 3 and 24 * MIB < server.bytes_read < 25 * MIB


@pytest.mark.parametrize("size", [10, 17 * MIB])
@pytest.mark.parametrize("earlier", [None, b"earlier"])
def test_an_exception_leaves_no_object(store, size, earlier):
    if earlier:
        store.put(earlier)
    with pytest.raises(KeyError), lc.open(store.url, KEY, "wb") as file:
        file.write(bytes(size))
        raise KeyError
    del file
    assert store.leftovers() == ["object"] * bool(earlier) and (not earlier or store.get() == earlier)


@pytest.mark.parametrize(
    "refuses",
    [lambda method, query: "partNumber=2" in query, lambda method, query: method == "POST" and "uploadId" in query],
    ids=["a part", "the completion"],
)
def test_an_upload_that_the_server_refuses_leaves_no_object(s3, server, refuses):
    server.refuses = refuses
    with pytest.raises(PermissionError, match=s3.url):
        lc.encrypt_stream(io.BytesIO(bytes(12 * MIB)), s3.url, KEY)
    assert s3.leftovers() == []


def test_damage_leaves_the_object_and_no_output(store, tmp_path):
    store.put(damaged := flipped(lc.encrypt(DATA, ALICE), 500_000))
    with pytest.raises(lc.AuthenticationError):
        lc.rekey(store.url, ALICE, BOB)
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt_stream(store.url, f"{store.url}-opened", ALICE)
    assert store.get() == damaged and store.leftovers() == ["object"]


def test_the_commands(s3, run):
    assert run(f"encrypt -r {ALICE.recipient} -o {s3.url}", stdin=DATA).status == 0
    with open("identity", "w") as file:
        file.write(ALICE.export())
    assert run(f"rekey -i identity -r {ALICE.recipient} -a {s3.url}").status == 0
    assert s3.get().isascii() and run(f"decrypt -i identity {s3.url}").out == DATA
    assert run(f"decrypt -i identity {s3.url} -o {s3.url}").failed_with("both an input and the output")
    assert run(f"decrypt -i identity {s3.url}-absent").failed_with("-absent: No such file")
    assert run(f"decrypt -i identity s3://{s3.root}").failed_with("the input is a folder")
    lc.save_tensors({"w": np.arange(9)}, s3.url, ALICE)
    assert run(f"fingerprint -i identity {s3.url}").out.startswith(
        lc.fingerprint({"w": np.arange(9)}).hexdigest().encode()
    )


def test_a_file_url_is_a_path(tmp_path):
    lc.encrypt_stream(io.BytesIO(DATA), f"file://{tmp_path}/sealed", KEY)
    assert KINDS["256"].unseal((tmp_path / "sealed").read_bytes()) == DATA


def test_errors_show_no_password_or_signature():
    assert shown("sftp://ada:secret@host/file?signature=secret") == "sftp://host/file"
    assert shown("what?") == "what?"


def test_without_the_extra():
    program = """
        import sys, lanecrypt as lc
        sys.modules["fsspec"] = None
        try:
            lc.open("memory://bucket/name", bytes(32))
        except ImportError as error:
            print(error)
    """
    assert "lanecrypt[remote]" in python(program)


def test_folders(store, tmp_path):
    pytest.importorskip("safetensors")
    model = {name: np.frombuffer(noise(300_000 + at), np.uint8) for at, name in enumerate("abcd")}
    files = read_folder(plain := sharded_model(write_folder(tmp_path / "plain"), model, 2))
    lc.encrypt_folder(plain, store.url, KEY)
    lc.rekey(f"{store.url}/", KEY, ALICE)
    with lc.safe_open(store.url, ALICE) as file:
        assert file.get_slice("c")[5:9].tobytes() == model["c"][5:9].tobytes()
    lc.decrypt_folder(store.url, f"{store.url}-plain", ALICE)
    assert lc.fingerprint(store.url, key=ALICE) == lc.fingerprint(f"{store.url}-plain") == lc.fingerprint(model)
    lc.encrypt_folder(f"{store.url}-plain", tmp_path / "again", KEY)
    lc.decrypt_folder(tmp_path / "again", tmp_path / "back", KEY)
    assert read_folder(tmp_path / "back") == files
    with pytest.raises(FileExistsError):
        lc.encrypt_folder(plain, store.url, KEY)
    before, last = sorted(store.leftovers()), f"{store.url}/encrypted/shards/b.bin"
    store.system.pipe_file(last, flipped(store.system.cat_file(last), 50_000))
    with pytest.raises(lc.AuthenticationError, match=f"{last}: a chunk failed"):
        lc.decrypt_folder(store.url, f"{store.url}-failed", ALICE)
    assert sorted(store.leftovers()) == before
    store.system.rm_file(last)
    with pytest.raises(lc.AuthenticationError, match=r"b\.bin is missing"):
        lc.safe_open(store.url, ALICE)
